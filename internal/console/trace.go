package console

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
)

type traceState struct {
	Scope    wire.Scope
	Version  int64
	Contents *contents // nil if it is too large to be kept with the record
}

type tracePage struct {
	Entity, Key string
	Entities    []string
	Problem     string
	Trace       *status.Trace
	AtHub       judgementView
	Origin      string
	Arrivals    []arrivalView
	Pager       pager
	States      []traceState
}

// verdictTones are the CSS classes of the verdicts' colours. Any other verdict is "idle".
var verdictTones = map[status.Verdict]string{
	status.VerdictPublished: "good", status.VerdictMerged: "good", status.VerdictWritten: "good", status.VerdictTaken: "good",
	status.VerdictWaiting: "busy", status.VerdictUnpublishable: "bad",
	status.VerdictOnItsWay: "warn", status.VerdictParked: "warn", status.VerdictUnknown: "warn",
	status.VerdictExpired: "warn", status.VerdictNotReceived: "warn",
}

// judgementView is a judgement in the user's language.
type judgementView struct {
	Verdict, Tone, Note string
	Reasons             []status.Reason
}

type arrivalView struct {
	status.Arrival
	Link   string
	Result judgementView
}

func (req *request) judgementView(j status.Judgement) judgementView {
	return judgementView{
		Verdict: req.lang.say(phrase(j.Verdict)), Tone: cmp.Or(verdictTones[j.Verdict], "idle"), Note: req.note(j.Note), Reasons: j.Reasons,
	}
}

func (req *request) note(n status.Note) string { return req.lang.say(phrase(n.Format), n.Args...) }

// arrivalView leaves out what the user may not see of a record's contents.
func (req *request) arrivalView(a status.Arrival) arrivalView {
	view := arrivalView{Arrival: a, Link: req.link("/subscribers/" + a.Subscriber), Result: req.judgementView(a.Judgement)}
	if a.Grant != "" {
		view.Link = req.link("/subscribers", "scope", string(a.Scope), "q", a.Subscriber)
	}
	for i, row := range view.Rows {
		view.Rows[i].Table = strings.ReplaceAll(row.Table, "`", "")
		if !req.user.Contents {
			view.Rows[i].Key = "" // a rule may have made it of any column
		}
	}
	if view.Parked != nil {
		req.redact(&view.Parked.Refusal)
	}
	return view
}

// changeWord names the operation that a change's type starts with.
func changeWord(changeType int) phrase {
	return map[byte]phrase{
		'1': phrase("insert"), '2': phrase("delete"), '3': phrase("update"), '4': phrase("critical update"),
	}[strconv.Itoa(changeType)[0]]
}

func (req *request) trace() error {
	p := tracePage{Entity: req.field("entity"), Key: req.field("key"), Entities: req.entityNames()}
	key := parseKey(p.Key)
	if key == nil || p.Entity == "" {
		return render(req, http.StatusOK, "trace", p)
	}
	query := status.TraceQuery{Entity: p.Entity, Key: key, Within: req.user.Scope}
	t, err := status.ReadTrace(req.ctx, req.current, req.monitor.snapshot(req.ctx).Status, query)
	if bad, ok := errors.AsType[*config.Error](err); ok {
		p.Problem = bad.Error()
		return render(req, http.StatusBadRequest, "trace", p)
	}
	if err != nil {
		return err
	}
	if req.current.Hub != nil {
		if err := req.fillOperations(t.Publications, p.Entity, key); err != nil {
			return err
		}
	}
	if req.current.Hub != nil && req.user.Contents {
		p.States, err = req.states(p.Entity, key)
		if err != nil {
			return err
		}
	}
	p.Trace = &t
	p.AtHub = req.judgementView(t.Judgement)
	p.Origin = req.note(t.Origin)
	var shown []status.Arrival
	shown, p.Pager = pageOf(req, t.Arrivals)
	for _, a := range shown {
		p.Arrivals = append(p.Arrivals, req.arrivalView(a))
	}
	return render(req, http.StatusOK, "trace", p)
}

// fillOperations fills in the operations of a trace's earlier batches, which only the log has.
func (req *request) fillOperations(publications []status.Publication, entity string, key wire.Key) error {
	s := &search{
		filter:  store.MessageFilter{Scope: req.user.Scope, Entity: entity, Contains: key.String()},
		from:    store.LogPosition{Batch: math.MaxInt64},
		matches: func(e logEntry) bool { return slices.Equal(e.Key, key) },
	}
	for _, p := range publications {
		s.candidates = append(s.candidates, p.Batch)
	}
	if err := req.current.Store.View(req.ctx, func(view *store.View) error { return s.run(req.ctx, view) }); err != nil {
		return err
	}
	for _, f := range s.found {
		i := slices.IndexFunc(publications, func(p status.Publication) bool {
			return p.Batch == f.Batch && p.Scope == f.Scope && p.Op == ""
		})
		if i >= 0 {
			publications[i].Op = f.Op
		}
	}
	return nil
}

// states returns a record's data in the scopes where the user sees it. Equal data is listed once.
func (req *request) states(entity string, key wire.Key) (states []traceState, err error) {
	e, err := req.entity(entity)
	if err != nil {
		return nil, err
	}
	records, err := req.current.Store.Records().Get(req.ctx, e.ID, key, req.user.Scope)
	for _, r := range records {
		states = append(states, traceState{Scope: r.Scope, Version: r.Version, Contents: req.contents(r.Data)})
	}
	return slices.CompactFunc(states, func(a, b traceState) bool {
		return a.Contents != nil && b.Contents != nil && *a.Contents == *b.Contents
	}), err
}
