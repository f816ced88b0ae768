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

func (v *visit) trace() error {
	p := tracePage{Entity: v.field("entity"), Key: v.field("key"), Entities: v.entityNames()}
	key := parseKey(p.Key)
	if key == nil || p.Entity == "" {
		return render(v, http.StatusOK, "trace", p)
	}
	t, err := status.ReadTraceWithin(v.ctx, v.now, p.Entity, key, v.user.Scope)
	if bad, ok := errors.AsType[*config.Error](err); ok {
		p.Problem = bad.Error()
		return render(v, http.StatusBadRequest, "trace", p)
	}
	if err != nil {
		return err
	}
	var last lastBatches
	if v.now.Hub != nil {
		if last, err = v.complete(&t, p.Entity, key); err == nil && v.user.Contents {
			p.States, err = v.states(p.Entity, key)
		}
		if err != nil {
			return err
		}
	}
	p.Trace, p.Arrivals = &t, append(v.arrivals(t.Arrivals, last), v.arrivalsElsewhere(p.Entity, last)...)
	return render(v, http.StatusOK, "trace", p)
}

// complete adds to a trace the operations of earlier batches, which only the log knows.
func (v *visit) complete(t *status.Trace, entity string, key wire.Key) (lastBatches, error) {
	_, catalog, err := v.now.Hub.Current(v.ctx)
	if err != nil {
		return nil, err
	}
	e, err := catalog.Entity(entity)
	if err != nil {
		return nil, err
	}
	places, err := v.now.Store.Records().Publications(v.ctx, e.ID, key)
	if err != nil {
		return nil, err
	}
	s := &search{
		sieve: store.Sieve{Scope: v.user.Scope, Entity: entity, Holds: key.String()}, from: store.Spot{Batch: math.MaxInt64},
		chooses: func(f found) bool { return slices.Equal(f.Key, key) },
	}
	last := lastBatches{}
	for _, place := range places {
		if v.user.Scope.Contains(place.Scope) {
			last[place.Scope], s.likely = place.Versions[0], append(s.likely, place.Versions...)
		}
	}
	if err := v.now.Store.View(v.ctx, func(view *store.View) error { return s.run(v.ctx, view) }); err != nil {
		return nil, err
	}
	for _, f := range s.found {
		topic := catalog.Topics().Messages(entity, f.Scope)
		if i := slices.IndexFunc(t.Publications, func(p status.Publication) bool { return p.Batch == f.Batch && p.Topic == topic && p.Op == "" }); i >= 0 {
			t.Publications[i].Op = f.Op
		}
	}
	return last, nil
}

// states returns a record's data in the scopes where the user sees it. Equal data is listed once.
func (v *visit) states(entity string, key wire.Key) (states []traceState, err error) {
	e, err := v.entity(entity)
	if err != nil {
		return nil, err
	}
	records, err := v.now.Store.Records().Get(v.ctx, e.ID, key, v.user.Scope)
	for _, r := range records {
		states = append(states, traceState{r.Scope, r.Version, v.contents(r.Data)})
	}
	return slices.CompactFunc(states, func(a, b traceState) bool {
		return a.Contents != nil && b.Contents != nil && *a.Contents == *b.Contents
	}), err
}
