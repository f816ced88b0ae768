package console

import (
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"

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
	Arrivals    []arrival
	States      []traceState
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
	t, err := status.ReadTraceWithin(req.ctx, req.current, p.Entity, key, req.user.Scope)
	if bad, ok := errors.AsType[*config.Error](err); ok {
		p.Problem = bad.Error()
		return render(req, http.StatusBadRequest, "trace", p)
	}
	if err != nil {
		return err
	}
	var last lastBatches
	if req.current.Hub != nil {
		last, err = req.fillOperations(&t, p.Entity, key)
		if err != nil {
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
	p.Arrivals = append(req.arrivals(t.Arrivals, last), req.remoteArrivals(p.Entity, last)...)
	return render(req, http.StatusOK, "trace", p)
}

// fillOperations fills in the operations of a trace's earlier batches, which only the log has. It returns the record's last
// batch in each scope that the user may see.
func (req *request) fillOperations(t *status.Trace, entity string, key wire.Key) (lastBatches, error) {
	_, catalog, err := req.current.Hub.Current(req.ctx)
	if err != nil {
		return nil, err
	}
	e, err := catalog.Entity(entity)
	if err != nil {
		return nil, err
	}
	places, err := req.current.Store.Records().Publications(req.ctx, e.ID, key)
	if err != nil {
		return nil, err
	}
	s := &search{
		filter:  store.MessageFilter{Scope: req.user.Scope, Entity: entity, Contains: key.String()},
		from:    store.LogPosition{Batch: math.MaxInt64},
		matches: func(e logEntry) bool { return slices.Equal(e.Key, key) },
	}
	last := lastBatches{}
	for _, place := range places {
		if req.user.Scope.Contains(place.Scope) {
			last[place.Scope] = place.Versions[0]
			s.candidates = append(s.candidates, place.Versions...)
		}
	}
	if err := req.current.Store.View(req.ctx, func(view *store.View) error { return s.run(req.ctx, view) }); err != nil {
		return nil, err
	}
	for _, f := range s.found {
		topic := catalog.Topics().Messages(entity, f.Scope)
		i := slices.IndexFunc(t.Publications, func(p status.Publication) bool {
			return p.Batch == f.Batch && p.Topic == topic && p.Op == ""
		})
		if i >= 0 {
			t.Publications[i].Op = f.Op
		}
	}
	return last, nil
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
