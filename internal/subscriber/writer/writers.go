package writer

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

// writersLedger is the checkpoint that lists a target's subscribers. No subscriber's name has a slash.
const writersLedger = "/writers"

// storeTimeout bounds a look at the store that a step can do without.
const storeTimeout = 2 * time.Second

// writer is a subscriber as the others at its target know it.
type writer struct {
	Ledger     string                  `json:"ledger"`
	Subscriber string                  `json:"subscriber"`
	Site       string                  `json:"site"`
	Target     string                  `json:"target"` // without the password
	Epoch      string                  `json:"epoch"`
	Tables     map[uint32]writtenTable `json:"tables"`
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
		written := writtenTable{Namespace: t.Namespace, Columns: map[string][]string{}}
		for entity, share := range t.shares {
			if !p.events[entity] {
				written.Columns[entity] = names(share.columns)
			}
		}
		if len(written.Columns) > 0 {
			me.Tables[id] = written
		}
	}
	return me
}

// commonTables returns the tables that both writers fill.
func (w writer) commonTables(other writer) []uint32 {
	return slices.DeleteFunc(slices.Collect(maps.Keys(w.Tables)), func(id uint32) bool {
		theirs, written := other.Tables[id]
		return !written || theirs.Namespace != w.Tables[id].Namespace
	})
}

// siblingsOf returns the other writers of any of a writer's tables.
func siblingsOf(me writer, all []writer) []writer {
	return slices.DeleteFunc(slices.Clone(all), func(w writer) bool { return w.Ledger == me.Ledger || len(me.commonTables(w)) == 0 })
}

func (e *Engine) readWriters(ctx context.Context) (all []writer, step int64, err error) {
	checkpoint, err := e.target.Checkpoint(ctx, writersLedger)
	if err != nil || checkpoint.Step == 0 {
		return nil, 0, err
	}
	if json.Unmarshal(checkpoint.State, &all) != nil {
		return nil, 0, errDamaged
	}
	return all, checkpoint.Step, nil
}

func (e *Engine) saveWriters(ctx context.Context, step int64, all []writer) error {
	list, err := json.Marshal(all)
	if err != nil {
		return err
	}
	return e.swap(ctx, writersLedger, step, list)
}

// register lists the subscriber among its target's writers, and returns its siblings. A step that one
// of them began without knowing of it does not commit after this returns.
func (e *Engine) register(ctx context.Context, me writer) ([]writer, error) {
	if strings.HasPrefix(e.Def.Target.Scheme(), "webhook") || len(me.Tables) == 0 { // the store holds the ledgers of all webhooks
		return nil, nil
	}
	for {
		all, step, err := e.readWriters(ctx)
		if err != nil {
			return nil, err
		}
		siblings := siblingsOf(me, all)
		if slices.ContainsFunc(all, func(w writer) bool { return reflect.DeepEqual(w, me) }) {
			return siblings, nil
		}
		all = slices.DeleteFunc(all, func(w writer) bool { return w.Ledger == me.Ledger })
		err = e.saveWriters(ctx, step, append(all, me))
		if errors.Is(err, target.ErrStale) {
			continue
		}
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
}

// retire reports whether a writer of this site has been removed from it, and then takes it off the list,
// so that its ledger keeps no row alive, and a process that still runs it stalls. While the store cannot
// tell, the writer counts.
func (e *Engine) retire(ctx context.Context, w writer) (bool, error) {
	if e.Home.Latest == nil || w.Site != e.site() {
		return false, nil
	}
	asking, stop := context.WithTimeout(ctx, storeTimeout)
	defer stop()
	latest, err := e.Home.Latest(asking)
	current := func(def config.Subscriber) bool { return def.Name == w.Subscriber && def.Target.String() == w.Target }
	if err != nil || latest.Site != w.Site || slices.ContainsFunc(latest.Subscribers, current) {
		return false, nil //nolint:nilerr // a subscriber goes on without its store
	}
	if err := e.dropRules(ctx, w.Ledger); err != nil {
		return false, err
	}
	all, step, err := e.readWriters(ctx)
	if err != nil {
		return false, err
	}
	return true, e.saveWriters(ctx, step, slices.DeleteFunc(all, func(other writer) bool { return reflect.DeepEqual(other, w) }))
}
