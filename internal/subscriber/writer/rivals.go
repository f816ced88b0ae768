package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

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

// foreignWriters returns the names of the other hubs' subscribers that fill a table.
func (m memory) foreignWriters(id uint32) (names []string) {
	for _, w := range m.others {
		if _, fills := w.Tables[id]; fills && w.Epoch != m.state.epoch() {
			names = append(names, w.Subscriber)
		}
	}
	return names
}

// checkSharedKey refuses a new key that leaves out a column which the rule does not fill, while other hubs write the table.
// That column is what tells their rows apart.
func (d *design) checkSharedKey(others []string) error {
	if d.key == nil || len(others) == 0 {
		return nil
	}
	for _, s := range d.slots {
		if len(s.users) == 0 && slices.Contains(d.layout.Key, s.was.Name) {
			return fmt.Errorf(`table %s has column %s in its key, and is also written by %s; give the rule "columns" that fill it, `+
				"or change the table's key yourself", d.layout.Name, s.was.Name, strings.Join(others, ", "))
		}
	}
	return nil
}
