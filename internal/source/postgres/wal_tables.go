package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/source"
)

// walTables matches the relations of a stream with the entities' tables.
type walTables struct {
	source    *Source
	entities  []source.Entity
	relations map[uint32]*walRelation

	// provisional lists the relations whose match lasts for this transaction only. The catalog is read as of now,
	// and may not show yet what the log does.
	provisional []*walRelation
}

// walRelation is a table as it was at this point of the log. A partition's rows come under its own id.
type walRelation struct {
	*pglogrepl.RelationMessage
	positions map[string]int // of the columns

	matched   bool
	captures  []walCapture
	rversions []string
	doubtful  []string // the entities that it may or may not belong to
}

func newWALTables(s *Source, entities []source.Entity) *walTables {
	entities = slices.DeleteFunc(slices.Clone(entities), func(e source.Entity) bool { return e.Events })
	return &walTables{source: s, entities: entities, relations: map[uint32]*walRelation{}}
}

// announce takes a relation's columns, which come before its first change and after every change to its definition.
func (t *walTables) announce(m *pglogrepl.RelationMessage) {
	relation := &walRelation{RelationMessage: m, positions: map[string]int{}}
	for i, c := range m.Columns {
		relation.positions[c.Name] = i
	}
	t.relations[m.RelationID] = relation
}

// logsOldRow reports whether the replica identity is FULL.
func (r *walRelation) logsOldRow() bool { return r.ReplicaIdentity == 'f' }

// inIdentity reports whether the replica identity includes the i-th column.
func (r *walRelation) inIdentity(i int) bool { return r.Columns[i].Flags&1 != 0 }

// find returns a relation with its captures.
func (t *walTables) find(ctx context.Context, id uint32) (*walRelation, error) {
	relation := t.relations[id]
	if relation == nil {
		return nil, fmt.Errorf("the server sent a change to relation %d without its columns", id)
	}
	if relation.matched {
		return relation, nil
	}
	return relation, t.match(ctx, relation)
}

func (t *walTables) endTransaction() {
	for _, relation := range t.provisional {
		relation.matched = false
	}
	t.provisional = nil
}

// tableMatch says how a table that an entity names stands to a relation.
type tableMatch struct {
	Name    string
	Covers  bool // it is the relation, has its name, or is a parent of it at any depth
	Missing bool // no table has the name now
	Unknown bool // the relation is not in the catalog: it was dropped, or is not visible yet
}

// match finds the captures of a relation.
func (t *walTables) match(ctx context.Context, relation *walRelation) error {
	var names []string
	for _, e := range t.entities {
		names = append(names, e.Tables()...)
	}
	var rows []tableMatch
	err := t.source.transact(ctx, beginRead, func(tx pgx.Tx) (err error) {
		rows, err = queryAll[tableMatch](ctx, tx, `
			WITH RECURSIVE ancestor(oid) AS (SELECT $2::oid UNION SELECT inhparent FROM pg_inherits JOIN ancestor ON inhrelid = oid)
			SELECT name, EXISTS (SELECT FROM ancestor WHERE oid = named.oid) OR coalesce(nspname = $3 AND relname = $4, false),
				named.oid IS NULL, NOT EXISTS (SELECT FROM pg_class WHERE oid = $2)
			FROM unnest($1::text[]) name LEFT JOIN pg_class named ON named.oid = to_regclass(name)
				LEFT JOIN pg_namespace n ON n.oid = relnamespace`,
			names, relation.RelationID, relation.Namespace, relation.RelationName)
		return err
	})
	if err != nil {
		return err
	}
	matches := map[string]tableMatch{}
	for _, row := range rows {
		matches[row.Name] = row
	}
	relation.captures, relation.rversions, relation.doubtful = nil, nil, nil
	for _, e := range t.entities {
		relation.addCaptures(e, matches)
	}
	relation.matched = true
	if len(relation.captures) > 0 && !slices.ContainsFunc(rows, func(m tableMatch) bool { return m.Missing }) {
		return nil
	}
	t.provisional = append(t.provisional, relation)
	if len(relation.captures) > 0 {
		return nil
	}
	for _, e := range t.entities {
		if slices.ContainsFunc(e.Tables(), func(name string) bool { return matches[name].Missing || matches[name].Unknown }) {
			relation.doubtful = append(relation.doubtful, e.Name)
		}
	}
	return nil
}

func (r *walRelation) addCaptures(e source.Entity, matches map[string]tableMatch) {
	if matches[e.Table].Covers && !e.Computed {
		r.captures = append(r.captures, ownWALCapture(e))
		r.rversions = append(r.rversions, e.RVersion)
	}
	for _, w := range e.Watch {
		if matches[w.Table].Covers {
			r.captures = append(r.captures, watchWALCapture(e, w))
		}
	}
}
