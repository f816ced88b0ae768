package console

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/store"
)

var steps = [...]phrase{phrase("Scan and transform"), phrase("Publish"), phrase("Mark notified")}

type batchRow struct {
	store.Batch
	Steps      [len(steps)]string // the time that each took; empty until it is done
	Workflow   string             // its address in Temporal's UI
	Replayable bool
}

type batchesPage struct {
	Rows  []batchRow
	Pager pager
	Steps []phrase
	HasUI bool
}

func (v *visit) batches() error {
	head, err := v.now.Store.Log().Head(v.ctx)
	if err != nil {
		return err
	}
	found, err := v.now.Store.Log().Batches(v.ctx, v.number("before", math.MaxInt64), pageRows+1)
	if err != nil {
		return err
	}
	temporal := v.now.File.Temporal
	p := batchesPage{Steps: steps[:], HasUI: temporal.UI != ""}
	found, p.Pager = numbered(v, found, func(b store.Batch) int64 { return b.Number })
	for _, b := range found {
		row := batchRow{Batch: b, Replayable: b.Number > head.LogFrom && b.Messages > 0}
		times := []*time.Time{&b.ScannedAt, &b.LoggedAt, b.PublishedAt, b.NotifiedAt}
		for i := 0; i < len(row.Steps) && times[i+1] != nil; i++ {
			row.Steps[i] = v.lang.span(max(times[i+1].Sub(*times[i]), time.Millisecond))
		}
		if p.HasUI {
			row.Workflow = fmt.Sprintf("%s/namespaces/%s/workflows/%s", strings.TrimRight(temporal.UI, "/"),
				url.PathEscape(temporal.Namespace), url.PathEscape(fmt.Sprintf("%s/batch/%d", v.now.Revision.Hub.Name, b.Number)))
		}
		p.Rows = append(p.Rows, row)
	}
	return render(v, http.StatusOK, "batches", p)
}

func (v *visit) replay() error {
	number, err := strconv.ParseInt(v.r.PathValue("number"), 10, 64)
	if err != nil {
		return errNoPage
	}
	name := strconv.FormatInt(number, 10)
	if err := v.audit("replay", "batch "+name); err != nil {
		return err
	}
	sent, err := v.workflows.Replay(v.ctx, v.now, number)
	if err != nil {
		return err
	}
	return v.done(v.field("back"), v.lang.say("Batch %s is published again. Messages: %s.", name, grouped(sent.Messages)))
}
