package mysql

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// A foreign key's cascade fires no trigger on the rows that it changes. So each table where one can start gets triggers that
// follow the keys and record those rows: a BEFORE trigger as they were, and an AFTER UPDATE trigger under their new keys.

// capturedTable is an entity's own table, or one that it watches, as the end of a cascade.
type capturedTable struct {
	*table
	entity   source.Entity
	watch    *config.Watch    // nil for the entity's own table
	identity []mysqldb.Column // the key, or the columns that the watch uses
	content  []mysqldb.Column
}

// moves reports whether a step can make a row belong to another record.
func (t capturedTable) moves(s *step) bool {
	return !s.deletes && slices.ContainsFunc(t.identity, func(c mysqldb.Column) bool {
		return c.Generated || s.key.writesAny([]string{c.Name})
	})
}

// operation returns what a step does to a row as it was.
func (t capturedTable) operation(s *step) source.Op {
	switch {
	case s.deletes, t.moves(s):
		return source.Delete
	case t.watch == nil && s.key.writesAny(t.entity.Critical):
		return source.Critical
	}
	return source.Update
}

// workRow describes the change to each row that a step reaches. Side says whether the row is read before or after it.
func (t capturedTable) workRow(op source.Op, side string) workRow {
	row := workRow{Type: strconv.Itoa(op.Type(t.entity.Code))}
	image := rowImage{side: side, row: childAlias}
	if t.watch != nil {
		row.Watched = mysqldb.Literal(t.watch.Table)
		row.Content = imagesJSON(t.identity, func(i int) string { return strings.ToLower(t.identity[i].Name) }, image)
		return row
	}
	row.Key = cid(t.identity, func(i int) string { return childAlias + "." + quoted(t.identity[i]) })
	for _, c := range t.identity {
		if c.Nullable {
			row.When = and(row.When, childAlias+"."+quoted(c)+" IS NOT NULL")
		}
	}
	if len(t.content) > 0 {
		row.Content = imagesJSON(t.content, func(i int) string { return t.entity.Content[i] }, image)
	}
	return row
}

// cascadeInsert is one statement of the template "cascade".
type cascadeInsert struct {
	workRow
	rowSource
	Guard string
}

// tablesRead lists the tables that the statements read, once for each alias.
func tablesRead(inserts []cascadeInsert) (tables []string) {
	for _, insert := range inserts {
		tables = append(tables, insert.tables...)
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

// inserts returns the statements that record what the steps, which all end at this table, do to it.
func (t capturedTable) inserts(q cascadeQuery, steps []*step) (inserts []cascadeInsert) {
	for _, s := range steps {
		op := t.operation(s)
		if q.side == "NEW" {
			if s.action != cascade || !t.moves(s) {
				continue
			}
			op = source.Insert
		}
		for _, rows := range q.sources(s) {
			row := t.workRow(op, q.side)
			rows.From = and(rows.From, row.When) + shareLock
			inserts = append(inserts, cascadeInsert{workRow: row, rowSource: rows, Guard: q.guard(s)})
		}
	}
	return inserts
}

func (set *triggerSet) capturedTables(ctx context.Context, e source.Entity) (tables []capturedTable, err error) {
	if !e.Computed {
		own := capturedTable{entity: e}
		own.table, err = set.table(ctx, e.Table)
		if err != nil {
			return nil, err
		}
		own.identity, err = own.pick("key", e.Schema.Key)
		if err != nil {
			return nil, err
		}
		own.content, err = own.pick("content", e.Content)
		if err != nil {
			return nil, err
		}
		tables = append(tables, own)
	}
	for _, w := range e.Watch {
		watched := capturedTable{entity: e, watch: &w}
		watched.table, err = set.table(ctx, w.Table)
		if err != nil {
			return nil, err
		}
		watched.identity, err = watched.watched(w)
		if err != nil {
			return nil, err
		}
		tables = append(tables, watched)
	}
	return tables, nil
}

// addCascades adds the triggers for every cascade that can reach an entity's tables.
func (set *triggerSet) addCascades(ctx context.Context, e source.Entity) error {
	tables, err := set.capturedTables(ctx, e)
	if err != nil {
		return err
	}
	for _, t := range tables {
		keys, hidden, err := set.catalog.cascadingKeys(ctx, t.Table)
		if err != nil {
			return err
		}
		set.hidden = append(set.hidden, hidden...)
		var roots []mysqldb.Table
		for _, key := range keys {
			if slices.Contains(roots, key.parent) {
				continue
			}
			roots = append(roots, key.parent)
			if err := set.addCascadesFrom(ctx, key.parent, t, keys); err != nil {
				return err
			}
		}
	}
	return nil
}

func (set *triggerSet) addCascadesFrom(ctx context.Context, name mysqldb.Table, t capturedTable, keys []*foreignKey) error {
	root, err := set.table(ctx, name.String())
	if err != nil {
		return err
	}
	forbidden, err := set.isForbidden(ctx, name, t.Table)
	if err != nil {
		return err
	}
	for _, timing := range []struct {
		when  string
		query cascadeQuery
	}{
		{when: "BEFORE DELETE", query: cascadeQuery{root: root, side: "OLD"}},
		{when: "BEFORE UPDATE", query: cascadeQuery{root: root, side: "OLD", updates: true}},
		{when: "AFTER UPDATE", query: cascadeQuery{root: root, side: "NEW", updates: true}},
	} {
		steps := cascadeFrom(name, !timing.query.updates, keys)
		steps = slices.DeleteFunc(steps, func(s *step) bool { return s.key.child != t.Table })
		data := set.newBody(t.entity, root)
		data.Cascades = t.inserts(timing.query, steps)
		if len(data.Cascades) == 0 {
			continue
		}
		data.Locked = tablesRead(data.Cascades)
		var text strings.Builder
		if err := templates.ExecuteTemplate(&text, "cascade", data); err != nil {
			return err
		}
		w := set.newTrigger(t.entity, root, t.entity.Name, timing.when, text.String())
		for _, s := range steps {
			if !slices.Contains(w.foreignKeys, s.key.name) {
				w.foreignKeys = append(w.foreignKeys, s.key.name)
			}
		}
		if timing.when == "BEFORE UPDATE" {
			w.referenced = referencedColumns(name, keys)
		}
		if forbidden {
			set.forbidden = append(set.forbidden, w)
		} else {
			set.add(w)
		}
	}
	return nil
}

// isForbidden reports whether the user makes the triggers of a captured table but may not make those of its parent. Then
// Install does without them, and Check names the grant. A user who may make neither plans both for an administrator.
func (set *triggerSet) isForbidden(ctx context.Context, parent, captured mysqldb.Table) (forbidden bool, err error) {
	if set.grants == nil {
		set.grants, err = queryStrings(ctx, set.source.db, "SHOW GRANTS")
	}
	return granted(set.grants, "TRIGGER", captured) && !granted(set.grants, "TRIGGER", parent), err
}
