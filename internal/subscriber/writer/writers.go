package writer

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// storeTimeout bounds an optional read of the store during a step.
const storeTimeout = 2 * time.Second

// writer describes a subscriber to the other subscribers of its target. Writers that fill the same table are siblings.
type writer struct {
	Ledger     string                  `json:"ledger"`
	Subscriber string                  `json:"subscriber"`
	Site       string                  `json:"site"`
	Target     string                  `json:"target"` // without the password
	Epoch      string                  `json:"epoch"`
	Tables     map[uint32]writtenTable `json:"tables"`

	rival bool // as findRivals returns it
}

// writtenTable is a table that a writer fills with records.
type writtenTable struct {
	Namespace string              `json:"namespace,omitzero"`
	Columns   map[string][]string `json:"columns"` // by entity, without the key
}

func (e *Engine) asWriter(p *plan, s State) writer {
	me := writer{
		Ledger: s.ledger, Subscriber: e.Def.Name, Site: e.site(), Target: e.Def.Target.String(), Epoch: s.epoch(),
		Tables: map[uint32]writtenTable{},
	}
	for id, t := range p.tables {
		written := writtenTable{Namespace: t.SchemaName, Columns: map[string][]string{}}
		for entity, share := range t.shares {
			if !p.events[entity] {
				written.Columns[entity] = sqltarget.Names(share.columns)
			}
		}
		if len(written.Columns) > 0 {
			me.Tables[id] = written
		}
	}
	return me
}

// commonTables returns the tables that both writers fill.
func (w writer) commonTables(other writer) (ids []uint32) {
	for id, mine := range w.Tables {
		if theirs, written := other.Tables[id]; written && theirs.Namespace == mine.Namespace {
			ids = append(ids, id)
		}
	}
	return ids
}

// siblingsOf returns the other writers of any of a writer's tables.
func siblingsOf(me writer, all []writer) (siblings []writer) {
	for _, w := range all {
		if w.Ledger != me.Ledger && len(me.commonTables(w)) > 0 {
			siblings = append(siblings, w)
		}
	}
	return siblings
}

// register adds the subscriber to its target's list of writers, and returns its siblings. It fences them,
// so that a step which a sibling began without knowing of this subscriber cannot commit afterwards.
// Under a partial plan the subscriber stays listed for the tables that the plan leaves out, where it still owns rows.
func (e *Engine) register(ctx context.Context, me writer, partial bool) ([]writer, error) {
	// Webhooks all keep their ledgers in the store, and share no rows.
	if !e.keepsRows() || len(me.Tables) == 0 {
		return nil, nil
	}
	all, _, err := e.readWriters(ctx)
	if err != nil {
		return nil, err
	}
	if entry := me.entryIn(all, partial); entry.isIn(all) {
		return siblingsOf(entry, all), nil
	}
	siblings, err := e.addWriter(ctx, me, partial)
	if err != nil {
		return nil, err
	}
	for _, sibling := range siblings {
		if sibling.Epoch != me.Epoch && sibling.Subscriber != me.Subscriber {
			continue
		}
		if err := e.fence(ctx, sibling.Ledger); err != nil {
			return nil, err
		}
	}
	return siblings, nil
}

// entryIn returns what a list should have for a writer.
func (w writer) entryIn(all []writer, partial bool) writer {
	if i := slices.IndexFunc(all, func(listed writer) bool { return listed.Ledger == w.Ledger }); partial && i >= 0 {
		tables := maps.Clone(all[i].Tables)
		maps.Copy(tables, w.Tables)
		w.Tables = tables
	}
	return w
}

func (w writer) isIn(all []writer) bool {
	return slices.ContainsFunc(all, func(listed writer) bool { return listed.Ledger == w.Ledger && reflect.DeepEqual(listed, w) })
}

// addWriter saves the subscriber's entry in the list, and returns its siblings.
func (e *Engine) addWriter(ctx context.Context, me writer, partial bool) ([]writer, error) {
	joining := e.Writers.of(e.Def.Target).joining
	if err := joining.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer joining.Release(1)
	for {
		all, stepNumber, err := e.readWriters(ctx)
		if err != nil {
			return nil, err
		}
		entry := me.entryIn(all, partial)
		others := slices.DeleteFunc(all, func(w writer) bool { return w.Ledger == me.Ledger })
		if err := e.saveWriters(ctx, stepNumber, append(others, entry)); !errors.Is(err, target.ErrStale) {
			return siblingsOf(entry, others), err
		}
	}
}

// unregisterIfRemoved takes a writer off the list if it belongs to this site and the latest revision no longer
// has it, and reports whether it did. Its ledger then keeps no row from being deleted, and a process that still
// runs it stalls. If the store cannot be read, the writer stays listed.
func (e *Engine) unregisterIfRemoved(ctx context.Context, w writer) (bool, error) {
	if !e.isRemoved(ctx, w) {
		return false, nil
	}
	if err := e.clearFingerprint(ctx, w.Ledger); err != nil {
		return false, err
	}
	all, stepNumber, err := e.readWriters(ctx)
	if err != nil {
		return false, err
	}
	return true, e.saveWriters(ctx, stepNumber, slices.DeleteFunc(all, func(other writer) bool { return reflect.DeepEqual(other, w) }))
}

// isRemoved reports whether a writer belongs to this site, whose latest revision no longer has it.
func (e *Engine) isRemoved(ctx context.Context, w writer) bool {
	if e.Site.Latest == nil || w.Site != e.site() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	latest, err := e.Site.Latest(ctx)
	if err != nil { // a subscriber goes on without its store
		return false
	}
	current := func(def config.Subscriber) bool { return def.Name == w.Subscriber && def.Target.String() == w.Target }
	return latest.Site == w.Site && !slices.ContainsFunc(latest.Subscribers, current)
}
