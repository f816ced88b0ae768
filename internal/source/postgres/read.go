package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// Read implements source.Snapshot.
func (s *snapshot) Read(ctx context.Context, e source.Entity, keys []wire.Key, yield func(row [][]byte, tooLarge bool) error) error {
	st := readStatement(e)
	for _, key := range keys {
		st.inputs.addKey(key)
	}
	return s.readRows(ctx, e, st, yield)
}

// readRows runs a statement that selects an entity's selection.
func (s *snapshot) readRows(ctx context.Context, e source.Entity, st statement, yield func(row [][]byte, tooLarge bool) error) error {
	if err := s.checkNames(ctx, e); err != nil {
		return err
	}
	return s.run(ctx, st, func(row [][]byte) error {
		tooLarge := string(row[len(e.Selected)]) == "t"
		row = row[:len(e.Selected)]
		for i := 0; tooLarge && i < len(row); i++ {
			if !e.Locates(e.Selected[i].Name) {
				row[i] = nil
			}
		}
		return yield(row, tooLarge)
	})
}

// selection lists e.Selected of a row named r, and then whether a value was too large to fetch.
func selection(e source.Entity) string {
	tooLarge := "false"
	selected := joinEach(e.Selected, ", ", func(_ int, c wire.Column) string {
		column := "r." + identifier(c.Name)
		size := sizeFunction(c)
		if size == "" || slices.Contains(e.Schema.Key, c.Name) {
			return column
		}
		tooLarge += fmt.Sprintf(" OR %s(%s) > %d", size, column, wire.MaxRecordBytes)
		return fmt.Sprintf("CASE WHEN %s(%s) <= %d THEN %[2]s END", size, column, wire.MaxRecordBytes)
	})
	return selected + ", " + tooLarge
}

func readStatement(e source.Entity) statement {
	key := keyColumns(e)
	rows := rowsOf(e.Entity)
	inputs := newTuples(key)
	var from string
	switch {
	case len(key) == 1: // the planner pushes a condition on constants into a query's DISTINCT or GROUP BY
		from = fmt.Sprintf("%s r WHERE %s = ANY ($1::text[]::%s[])", rows, qualified("r", key), castType(key[0]))
	case e.Query == "":
		from = fmt.Sprintf("%s r WHERE (%s) IN (SELECT * FROM %s)", rows, qualified("r", key), inputs.from("k"))
	default: // it does not push a join down, so the query runs once for each key
		from = fmt.Sprintf("%s, LATERAL (SELECT %s FROM %s r WHERE (%s) = (%s) OFFSET 0) r",
			inputs.from("tidings_key"), qualified("r", e.Selected), rows, qualified("r", key), qualified("tidings_key", key))
	}
	sql := fmt.Sprintf("SELECT %s FROM %s", selection(e), from)
	if e.Query != "" || len(e.Key) > 0 {
		sql += " ORDER BY " + qualified("r", key)
	}
	return statement{description: "reading the records", sql: sql, inputs: inputs, results: e.Selected, bounded: e.Evolve}
}

// sizeFunction names an SQL function that gives a lower bound of a value's size without fetching it, or "" if there is none.
func sizeFunction(c wire.Column) string {
	switch {
	case c.Kind == wire.Bytes || c.Type == "text" || c.Type == "character varying":
		return "octet_length"
	case c.Type == "json" || c.Type == "jsonb" || c.Type == "xml":
		return "pg_column_size"
	}
	return ""
}

// rowsOf returns an entity's table or query, for a FROM clause.
func rowsOf(def config.Entity) string {
	if def.Query == "" {
		return tableName(def.Table)
	}
	return subquery(def.Query)
}

// subquery puts a user's query in parentheses. The query may end in a semicolon or a comment.
func subquery(query string) string { return "(\n" + strings.TrimRight(query, "; \t\r\n") + "\n)" }

// Keys implements source.Snapshot.
func (s *snapshot) Keys(ctx context.Context, e source.Entity, after wire.Key, limit int) ([]wire.Key, error) {
	return s.keys(ctx, keysStatement(e, after, limit))
}

func keysStatement(e source.Entity, after wire.Key, limit int) statement {
	key := keyColumns(e)
	where, inputs := keysAfter(key, after)
	st := statement{description: "listing the keys", inputs: inputs, results: key}
	from := tableName(e.Table)
	if e.Computed {
		from = subquery(e.Query)
	}
	st.sql = fmt.Sprintf("SELECT DISTINCT %s FROM %s r WHERE %s ORDER BY %[1]s LIMIT %[4]d", qualified("r", key), from, where, limit)
	return st
}

// keysAfter returns the condition that a row named r has a key which follows after, and its parameters, if any.
func keysAfter(key []wire.Column, after wire.Key) (where string, inputs *tuples) {
	inputs = newTuples(key)
	hasStart := inputs.addKey(after)
	if !hasStart {
		return notNull("r", key), nil
	}
	start := joinEach(key, ", ", func(n int, c wire.Column) string { return fmt.Sprintf("($%d::text[])[1]::%s", n, castType(c)) })
	return fmt.Sprintf("%s AND (%s) > (%s)", notNull("r", key), qualified("r", key), start), inputs
}

func (s *snapshot) keys(ctx context.Context, st statement) (keys []wire.Key, err error) {
	err = s.run(ctx, st, func(row [][]byte) error {
		key := make(wire.Key, len(row))
		for i, part := range row {
			key[i] = string(part)
		}
		keys = append(keys, key)
		return nil
	})
	return keys, err
}

// Lookup implements source.Snapshot.
func (s *snapshot) Lookup(ctx context.Context, e source.Entity, table string, changes []source.Change, limit int) ([]wire.Key, error) {
	at := slices.IndexFunc(e.Watch, func(w config.Watch) bool { return w.Table == table })
	if at < 0 {
		return nil, nil
	}
	var available []wire.Column
	err := pgx.BeginFunc(ctx, s.tx, func(savepoint pgx.Tx) (err error) {
		available, err = pgdb.Columns(ctx, savepoint, table)
		return err
	})
	if err != nil {
		return nil, classifyError("the watch on "+table, err)
	}
	st, err := lookupStatement(e, e.Watch[at], available, limit)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, c := range changes {
		if st.inputs == nil || seen[c.Values] {
			continue
		}
		seen[c.Values] = true
		var values map[string]*string
		if err := json.Unmarshal([]byte(c.Values), &values); err != nil {
			return nil, fmt.Errorf("a change to %s is malformed", table)
		}
		for i, column := range st.inputs.columns {
			st.inputs.arrays[i] = append(st.inputs.arrays[i], values[column.Name])
		}
	}
	return s.keys(ctx, st)
}

// watchedColumns returns those of a watched table's columns that its trigger must keep.
func watchedColumns(w config.Watch, available []wire.Column) ([]wire.Column, error) {
	var names []string
	for _, name := range slices.Concat(w.Key, source.Postgres.Parameters(w.Keys)) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	columns, missing := pick(available, names)
	if missing != "" {
		return nil, source.Broken("the watch on %s names column %q, which that table lacks; correct the watch, then run tidings apply",
			w.Table, missing)
	}
	return columns, nil
}

// watchQuery returns the query for the keys that one changed row touches.
func watchQuery(w config.Watch) string {
	value := func(name string) string { return "tidings_row." + identifier(name) }
	if w.Keys == "" {
		return "(SELECT " + joinEach(w.Key, ", ", func(_ int, name string) string { return value(name) }) + ")"
	}
	return subquery(source.Postgres.Replace(w.Keys, func(name string) string { return "(" + value(name) + ")" }))
}

// lookupStatement casts the keys to the entity's own types, so that they have the same text as in Read.
func lookupStatement(e source.Entity, w config.Watch, available []wire.Column, limit int) (statement, error) {
	columns, err := watchedColumns(w, available)
	if err != nil {
		return statement{}, err
	}
	key := keyColumns(e)
	st := statement{description: "the watch on " + w.Table}
	var from string
	for i, c := range columns {
		// A text column is cast straight to the key's type, so that dropUnreadable can drop a value that is no valid key.
		if at := slices.Index(w.Key, c.Name); c.Kind == wire.Text && at >= 0 && at < len(key) {
			columns[i].Kind = key[at].Kind
			columns[i].Type = key[at].Type
		}
	}
	if len(columns) > 0 {
		st.inputs = newTuples(columns)
		from = st.inputs.from("tidings_row") + ", LATERAL "
	}
	st.results = slices.Clone(key)
	for i, c := range key {
		if c.Kind == wire.Int {
			st.results[i].Kind = wire.BigInt
		}
	}
	selected := joinEach(key, ", ", func(_ int, c wire.Column) string {
		if strings.HasPrefix(c.Type, "character(") { // the cast pads with spaces only if it has the length
			return "k." + identifier(c.Name) + "::" + c.Type
		}
		return "k." + identifier(c.Name) + "::" + castType(c)
	})
	names := joinEach(key, ", ", func(_ int, c wire.Column) string { return identifier(c.Name) })
	st.sql = fmt.Sprintf("SELECT DISTINCT %s FROM %s%s k(%s) WHERE %s LIMIT %d",
		selected, from, watchQuery(w), names, notNull("k", key), limit)
	return st, nil
}
