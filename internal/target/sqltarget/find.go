package sqltarget

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/sqlrows"
)

// searchRows is the most rows in one query of Find. SQLite joins at most 500 SELECTs.
const searchRows = 200

// Find has a SELECT for each row of values, so that the column's own collation decides what is equal.
func (x *tx) Find(ctx context.Context, search Search) ([]Found, error) {
	d := x.db.dialect
	var (
		n, count   int
		conditions []string
	)
	for i, name := range search.By {
		conditions = append(conditions, d.Syntax().Quote(name)+" = "+d.Placeholder(search.Columns[i]))
	}
	rest := ", COUNT(*)" + Join(search.Read, "", func(c *Column) string { return ", MIN(" + d.Read(c) + ")" }) +
		" FROM " + search.Table + " WHERE " + strings.Join(conditions, " AND ")
	texts := make([]sql.NullString, len(search.Read))
	fields := []any{&n, &count}
	for i := range texts {
		fields = append(fields, &texts[i])
	}
	found := make([]Found, len(search.Rows))
	start := 0
	for rows := range Chunks(search.Rows, searchRows, Size) {
		selects := make([]string, len(rows))
		for i := range rows {
			selects[i] = "SELECT " + strconv.Itoa(i) + rest
		}
		err := sqlrows.ForEach(ctx, x.conn, strings.Join(selects, " UNION ALL "), Args(nil, d, search.Columns, rows...), fields, func() {
			values := make([]wire.Value, len(texts))
			for i, text := range texts {
				if text.Valid {
					values[i] = wire.Value{Text: d.ToWire(search.Read[i], text.String), Valid: true}
				}
			}
			found[start+n] = Found{Count: count, Values: values}
		})
		if err != nil {
			return nil, err
		}
		start += len(rows)
	}
	return found, nil
}

func (x *tx) Referrers(ctx context.Context, t *Table) ([]Referrer, error) {
	return x.db.dialect.Referrers(ctx, x.conn, t)
}

// AddReferrer records one column of a foreign key. The first starts a new key.
func AddReferrer(referrers []Referrer, first bool, child, from, to string, restricts bool) []Referrer {
	if first {
		referrers = append(referrers, Referrer{Child: child, Restricts: restricts})
	}
	r := &referrers[len(referrers)-1]
	r.From = append(r.From, from)
	r.To = append(r.To, to)
	return referrers
}
