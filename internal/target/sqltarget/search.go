package sqltarget

import (
	"context"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// Search asks for the rows of a table that have given values. It compares as the table's constraints do.
type Search struct {
	Table   string
	By      []string  // the table's columns that are compared
	Columns []*Column // those that the values come from, in the order of By
	Rows    [][]wire.Value
	Unique  bool      // an index of the table starts with By
	Read    []*Column // the table's columns to return
}

// Found is the result of a Search for one row of values.
type Found struct {
	Count  int
	Values []wire.Value // of Search.Read; they mean something only if Count is 1
}

// Referrer is a foreign key as its parent sees it.
type Referrer struct {
	Child     string
	From, To  []string
	Restricts bool // it forbids the deletion of a parent row that is in use
}

// tryQuery runs a query that only saves work, and reports whether it succeeded. It fails, for one, when the role may not
// read a table. The error is that of a transaction which cannot go on.
func tryQuery(ctx context.Context, s Session, query func() error) (ok bool, err error) {
	if err := s.Exec(ctx, "SAVEPOINT tidings_query"); err != nil {
		return false, err
	}
	ok = query() == nil
	if err := s.Exec(ctx, "ROLLBACK TO SAVEPOINT tidings_query"); err != nil {
		return false, err
	}
	return ok, s.Exec(ctx, "RELEASE SAVEPOINT tidings_query")
}

// find runs a search for the distinct rows of values, and returns the results by matchKey. It returns none if the search fails.
func find(ctx context.Context, s Session, search Search) (map[string]Found, error) {
	var keys []string
	var distinct [][]wire.Value
	byKey := map[string]Found{}
	for _, row := range search.Rows {
		key := matchKey(search.Columns, row)
		if _, seen := byKey[key]; !seen {
			byKey[key] = Found{}
			keys = append(keys, key)
			distinct = append(distinct, row)
		}
	}
	if len(distinct) == 0 {
		return nil, nil
	}
	search.Rows = distinct
	ok, err := tryQuery(ctx, s, func() error {
		found, err := s.Find(ctx, search)
		for i, f := range found {
			byKey[keys[i]] = f
		}
		return err
	})
	if !ok {
		return nil, err
	}
	return byKey, err
}

// matchKey returns one text for the rows of values that these columns hold as the same.
func matchKey(columns []*Column, row []wire.Value) string {
	var key strings.Builder
	for i, c := range columns {
		key.WriteString(CanonicalKey(c.Column, c.canonical(row[i].Text)))
		key.WriteByte(0xff)
	}
	return key.String()
}

// projection is some columns of rows that have one shape.
type projection struct {
	columns []*Column
	changes []*change
	rows    [][]wire.Value // parallel to changes
}

// project returns the named columns of the changes, which have one shape. It leaves out the rows with a NULL there,
// to which no key applies, and is empty if the shape lacks a column.
func project(changes []*change, names []string) (p projection) {
	if len(changes) == 0 {
		return p
	}
	shape := changes[0].shape
	positions := shape.positions(names)
	if slices.Contains(positions, -1) {
		return p
	}
	for _, at := range positions {
		p.columns = append(p.columns, shape.Columns[at])
	}
	for _, c := range changes {
		row := make([]wire.Value, len(positions))
		for i, at := range positions {
			row[i] = c.values[at]
		}
		if !slices.ContainsFunc(row, func(v wire.Value) bool { return !v.Valid }) {
			p.changes = append(p.changes, c)
			p.rows = append(p.rows, row)
		}
	}
	return p
}

func (p projection) key(i int) string { return matchKey(p.columns, p.rows[i]) }

// in returns a search for the projection's rows in the columns of a table.
func (p projection) in(table string, by []string) Search {
	return Search{Table: table, By: by, Columns: p.columns, Rows: p.rows, Unique: true}
}

// byShape groups changes, and keeps their order within each group.
func byShape(changes []*change) (groups [][]*change) {
	index := map[*Shape]int{}
	for _, c := range changes {
		i, known := index[c.shape]
		if !known {
			i = len(groups)
			index[c.shape] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], c)
	}
	return groups
}

func (s *Shape) keyNames() []string { return columnNames(s.Columns[:s.KeyLen]) }

func columnNames(columns []*Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}
