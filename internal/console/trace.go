package console

import (
	"errors"
	"net/http"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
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
	Trace       *site.Trace
	States      []traceState
}

func (v *visit) trace() error {
	p := tracePage{Entity: v.field("entity"), Key: v.field("key"), Entities: v.entityNames()}
	key := parseKey(p.Key)
	if key == nil || p.Entity == "" {
		return render(v, http.StatusOK, "trace", p)
	}
	t, err := v.now.TraceWithin(v.ctx, p.Entity, key, v.user.Scope)
	if bad, ok := errors.AsType[*config.Error](err); ok {
		p.Problem = bad.Error()
		return render(v, http.StatusBadRequest, "trace", p)
	}
	if err != nil {
		return err
	}
	for i := range t.Arrivals {
		a := &t.Arrivals[i]
		if a.Parked != nil {
			v.veil(&a.Parked.Refusal)
		}
		for j := 0; j < len(a.Rows) && !v.user.Contents; j++ {
			a.Rows[j].Key = "" // a rule may have made it of any column
		}
	}
	if p.Trace = &t; v.now.Hub != nil && v.user.Contents {
		if p.States, err = v.states(p.Entity, key); err != nil {
			return err
		}
	}
	return render(v, http.StatusOK, "trace", p)
}

// states returns a record's data in the scopes where the user sees it. Equal data is listed once.
func (v *visit) states(entity string, key wire.Key) (states []traceState, err error) {
	e, err := v.entity(entity)
	if err != nil {
		return nil, err
	}
	records, err := v.now.Store.RecordsOf(v.ctx, e.ID, key, v.user.Scope)
	for _, r := range records {
		states = append(states, traceState{r.Scope, r.Version, v.contents(r.Data)})
	}
	return slices.CompactFunc(states, func(a, b traceState) bool {
		return a.Contents != nil && b.Contents != nil && *a.Contents == *b.Contents
	}), err
}
