package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidings/tidings/internal/config"
)

// findRivals returns the running subscribers of other hubs that own a row which the step releases. They do when a rule
// lacks the column that tells the hubs apart, or has another hub's value in it. Such a row must outlive the step.
//
// It takes no lease, so hubs whose keys differ never wait for each other.
func (st *step) findRivals(ctx context.Context, me writer, siblings []writer) (rivals []writer, err error) {
	e := st.engine
	others := slices.DeleteFunc(slices.Clone(siblings), func(w writer) bool { return w.Epoch == me.Epoch || w.Site == me.Site })
	if len(others) == 0 || len(st.records.list) == 0 || e.Site.SubscribersOf == nil {
		return nil, nil
	}
	released, err := st.touchedRows(ctx)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(released, func(ref rowRef, rec *record) bool {
		return slices.ContainsFunc(rec.rows, func(r row) bool { return rec.fullRef(r.ref) == ref })
	})
	if len(released) == 0 {
		return nil, nil
	}
	for _, other := range others {
		shares, err := e.readShares(ctx, me, []writer{other}, released)
		if err != nil {
			return nil, err
		}
		if len(shares) == 0 {
			continue
		}
		applied, err := e.isApplied(ctx, other)
		if err != nil {
			return nil, err
		}
		if applied {
			other.rival = true
			rivals = append(rivals, other)
		}
	}
	return rivals, nil
}

// isApplied reports whether a site of this store has the writer. The ledger of one that is gone keeps no row alive.
func (e *Engine) isApplied(ctx context.Context, w writer) (bool, error) {
	subscribers, err := e.Site.SubscribersOf(ctx, w.Site)
	if err != nil {
		return false, fmt.Errorf("subscriber %s may own a row that is to be removed: %w", w.Subscriber, err)
	}
	return slices.ContainsFunc(subscribers, func(def config.Subscriber) bool {
		return def.Name == w.Subscriber && (def.Target == "" || def.Target.String() == w.Target)
	}), nil
}
