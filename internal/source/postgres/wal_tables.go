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

	// partition is the last relation announced since a change. The server announces a partition after the root
	// under whose id it sends that partition's rows.
	partition *pglogrepl.RelationMessage

	// provisional lists the relations whose match lasts for this transaction only. The catalog is read as of now,
	// and may not show yet what the log does.
	provisional []*walRelation
}

// walRelation is a table as it was at this point of the log.
type walRelation struct {
	*pglogrepl.RelationMessage
	partitions map[uint32]*pglogrepl.RelationMessage // those whose rows have come under this id

	positions map[string]int // of the columns
	identity  []bool         // the columns that every update is sure to log if it changes them
	logsOld   bool           // every column's old value is logged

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
	relation := &walRelation{RelationMessage: m, partitions: map[uint32]*pglogrepl.RelationMessage{}, positions: map[string]int{}}
	if earlier := t.relations[m.RelationID]; earlier != nil {
		relation.partitions = earlier.partitions
	}
	for i, c := range m.Columns {
		relation.positions[c.Name] = i
	}
	relation.findIdentity()
	t.relations[m.RelationID] = relation
	t.partition = m
}

// findIdentity works out which old values are logged. A partition's own replica identity decides that, whatever its
// root's says, and a row does not tell its partition. So only what holds for every partition counts.
func (r *walRelation) findIdentity() {
	const identityFull, identityFlag = 'f', 1
	tables := r.partitions
	if len(tables) == 0 {
		tables = map[uint32]*pglogrepl.RelationMessage{r.RelationID: r.RelationMessage}
	}
	r.logsOld = true
	r.identity = slices.Repeat([]bool{true}, len(r.Columns))
	for _, table := range tables {
		if table.ReplicaIdentity == identityFull {
			continue
		}
		r.logsOld = false
		for i, c := range r.Columns {
			r.identity[i] = r.identity[i] && slices.ContainsFunc(table.Columns, func(own *pglogrepl.RelationMessageColumn) bool {
				return own.Name == c.Name && own.Flags&identityFlag != 0
			})
		}
	}
}

func (t *walTables) forRow(ctx context.Context, id uint32) (*walRelation, error) {
	partition := t.partition
	relation, err := t.forTruncate(ctx, id)
	if err != nil {
		return nil, err
	}
	if partition != nil && partition.RelationID != id {
		relation.partitions[partition.RelationID] = partition
		relation.findIdentity()
	}
	return relation, nil
}

func (t *walTables) forTruncate(ctx context.Context, id uint32) (*walRelation, error) {
	t.partition = nil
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
