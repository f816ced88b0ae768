package mysql

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

var _ source.Stamper = (*Source)(nil)

// triggerCache remembers the triggers that entities need, since working them out takes several queries for each table.
type triggerCache struct {
	mu       sync.Mutex
	entities []source.Entity
	needs    map[string]triggerNeeds // by entity
}

// triggerNeeds are the triggers of one entity. They hold while the definitions of their tables do.
type triggerNeeds struct {
	triggers    []trigger
	definitions map[mysqldb.Table]string
}

// Stamps implements source.Stamper.
func (s *Source) Stamps(ctx context.Context, entities []source.Entity) (stamps map[string]source.Stamp, err error) {
	s.needed.mu.Lock()
	defer s.needed.mu.Unlock()
	if !reflect.DeepEqual(s.needed.entities, entities) {
		s.needed.entities = slices.Clone(entities)
		s.needed.needs = map[string]triggerNeeds{}
	}
	// Outside a transaction, each probe for a hidden trigger would take three round trips.
	err = s.view(ctx, func(tx *sql.Tx) error {
		stamps, err = s.stampEntities(ctx, entities, newServerFacts(s, tx))
		return err
	})
	return stamps, err
}

func (s *Source) stampEntities(ctx context.Context, entities []source.Entity, facts *serverFacts) (map[string]source.Stamp, error) {
	set := newTriggerSet(s, entities)
	stamps := make(map[string]source.Stamp, len(entities))
	for _, e := range entities {
		if e.Events {
			continue
		}
		stamp, err := s.stampEntity(ctx, e, facts, set)
		if broken, ok := errors.AsType[*source.BrokenError](err); ok {
			stamp = source.Stamp{Fault: broken.Reason}
		} else if err != nil {
			return nil, err
		}
		stamps[e.Name] = stamp
	}
	return stamps, nil
}

// stampEntity returns a fault of the tables as a BrokenError.
func (s *Source) stampEntity(ctx context.Context, e source.Entity, facts *serverFacts, set *triggerSet) (stamp source.Stamp, err error) {
	work, err := facts.table(ctx, mysqldb.Table{Database: s.database, Name: "tidings_change"})
	if err != nil {
		return stamp, err
	}
	if len(work.columns) == 0 {
		return stamp, source.Broken("%s", errNotInstalled)
	}
	stamp.Tables = []string{work.identity()}
	stamp.Altered = map[string]string{}
	for _, sqlName := range e.Tables() {
		name, err := s.resolve(sqlName)
		if err != nil {
			return stamp, err
		}
		t, err := facts.table(ctx, name)
		if err != nil {
			return stamp, err
		}
		if len(t.columns) == 0 {
			return stamp, source.Broken("table %s does not exist, or this user may not read it; restore it or grant SELECT on it", sqlName)
		}
		stamp.Tables = append(stamp.Tables, t.contents()...)
		stamp.Columns = append(stamp.Columns, t.columns...)
		stamp.Details = append(stamp.Details, t.details...)
		stamp.Altered[t.digest()] = t.created
	}
	if s.capturesLog() {
		if err := s.stampLog(ctx, &stamp, e, facts); err != nil {
			return stamp, err
		}
		if e.RVersion == "" {
			return stamp, nil
		}
	}
	triggers, err := s.neededTriggers(ctx, e, facts, set)
	if err != nil {
		return stamp, err
	}
	for _, t := range triggers {
		if err := stampTrigger(ctx, &stamp, t, facts); err != nil {
			return stamp, err
		}
	}
	return stamp, nil
}

func stampTrigger(ctx context.Context, stamp *source.Stamp, t trigger, facts *serverFacts) error {
	created, exists, err := facts.trigger(ctx, t)
	if err != nil {
		return err
	}
	d, err := facts.database(ctx, t.table.Database)
	if err != nil {
		return err
	}
	onTable := t.name + " on " + d.table(t.table).identity()
	if exists {
		stamp.Tables = append(stamp.Tables, fmt.Sprintf("trigger %s %s", t.name, created))
		stamp.Triggers = append(stamp.Triggers, onTable)
		return nil
	}
	fault := fmt.Sprintf("trigger %s on table %s is missing or out of date, so changes may be missed; run tidings apply",
		t.name, t.table.Name)
	stamp.Fault = cmp.Or(stamp.Fault, fault)
	if !d.hasOtherVersion(t) {
		stamp.Missing = append(stamp.Missing, onTable)
	}
	return nil
}

// hasOtherVersion reports whether a trigger's table has one for the same entity and event, with another definition.
func (d *databaseFacts) hasOtherVersion(t trigger) bool {
	withoutHash := t.name[:strings.LastIndexByte(t.name, '_')+1]
	for name, other := range d.triggers {
		if other.table == d.table(t.table) && strings.HasPrefix(name, withoutHash) && !strings.HasPrefix(name, t.name) {
			return true
		}
	}
	return false
}

// neededTriggers returns an entity's triggers, those for cascades included. The caller holds the cache's lock.
func (s *Source) neededTriggers(ctx context.Context, e source.Entity, facts *serverFacts, set *triggerSet) ([]trigger, error) {
	needs, valid := s.needed.needs[e.Name]
	for name, definition := range needs.definitions {
		t, err := facts.table(ctx, name)
		if err != nil {
			return nil, err
		}
		valid = valid && t.definition() == definition
	}
	if valid {
		return needs.triggers, nil
	}
	set.reset()
	if err := set.addEntity(ctx, e); err != nil {
		return nil, err
	}
	needs = triggerNeeds{definitions: map[mysqldb.Table]string{}}
	for _, w := range set.triggers {
		t, err := facts.table(ctx, w.table)
		if err != nil {
			return nil, err
		}
		needs.triggers = append(needs.triggers, w.trigger)
		needs.definitions[w.table] = t.definition()
	}
	s.needed.needs[e.Name] = needs
	return needs.triggers, nil
}

// definition changes with each ALTER TABLE, except for one in the second of the last that leaves the columns alone.
func (t *tableFacts) definition() string { return t.created + strings.Join(t.columns, "\n") }

// digest changes with an ALTER TABLE whose effect shows in the columns, in their use by indexes, or in the partitions.
func (t *tableFacts) digest() string {
	facts := slices.Concat(t.details, t.indexed, slices.Sorted(slices.Values(t.storage)))
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(facts, "\n"))))
}

// identity changes when the table is replaced or rebuilt, and when it is truncated if its storage is known.
func (t *tableFacts) identity() string {
	if len(t.storage) == 0 {
		return fmt.Sprintf("table %s created %s", t.name, t.created)
	}
	return slices.Min(t.storage)
}

// contents returns facts of which one disappears when the table or a partition loses its rows or gets another's.
// Without the storage, a truncation shows only if a look finds the table empty.
func (t *tableFacts) contents() []string {
	if len(t.storage) > 0 {
		return t.storage
	}
	return append([]string{t.identity()}, t.filled...)
}
