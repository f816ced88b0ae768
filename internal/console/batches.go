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

func (req *request) batches() error {
	head, err := req.current.Store.Log().Head(req.ctx)
	if err != nil {
		return err
	}
	found, err := req.current.Store.Log().Batches(req.ctx, req.number("before", math.MaxInt64), pageRows+1)
	if err != nil {
		return err
	}
	temporal := req.current.File.Temporal
	p := batchesPage{Steps: steps[:], HasUI: temporal.UI != ""}
	found, p.Pager = pagedByNumber(req, found, func(b store.Batch) int64 { return b.Number })
	for _, b := range found {
		row := batchRow{Batch: b, Replayable: b.Number > head.LogFrom && b.Messages > 0}
		times := []*time.Time{&b.ScannedAt, &b.LoggedAt, b.PublishedAt, b.NotifiedAt}
		for i := 0; i < len(row.Steps) && times[i+1] != nil; i++ {
			row.Steps[i] = req.lang.formatDuration(max(times[i+1].Sub(*times[i]), time.Millisecond))
		}
		if p.HasUI {
			row.Workflow = fmt.Sprintf("%s/namespaces/%s/workflows/%s", strings.TrimRight(temporal.UI, "/"),
				url.PathEscape(temporal.Namespace), url.PathEscape(fmt.Sprintf("%s/batch/%d", req.current.Revision.Hub.Name, b.Number)))
		}
		p.Rows = append(p.Rows, row)
	}
	return render(req, http.StatusOK, "batches", p)
}

func (req *request) replay() error {
	number, err := strconv.ParseInt(req.r.PathValue("number"), 10, 64)
	if err != nil {
		return errNoPage
	}
	name := strconv.FormatInt(number, 10)
	if err := req.audit("replay", "batch "+name); err != nil {
		return err
	}
	sent, err := req.workflows.Replay(req.ctx, req.current, number)
	if err != nil {
		return err
	}
	return req.redirect(req.field("back"), req.lang.say("Batch %s is published again. Messages: %s.", name, formatCount(sent.Messages)))
}
