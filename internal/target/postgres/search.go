package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

var _ sqltarget.Evaluator = (*tx)(nil)

// Find fails on a table with row security, which hides rows that a constraint sees. The caller's savepoint undoes the setting.
func (x *tx) Find(ctx context.Context, search sqltarget.Search) ([]sqltarget.Found, error) {
	if err := x.Exec(ctx, "SET LOCAL row_security = off"); err != nil {
		return nil, err
	}
	given := sqltarget.RowSet{Shape: &sqltarget.Shape{Columns: search.Columns}, Rows: search.Rows}
	same := joinColumns(search.Columns, " AND ", func(i int, _ *sqltarget.Column) string {
		return fmt.Sprintf("t.%s = v.c%d", quote(search.By[i]), i)
	})
	// Without an index, one join is far cheaper than a scan for each row.
	from := fmt.Sprintf("JOIN %s t ON %s", search.Table, same)
	if search.Unique {
		columns := joinColumns(search.Read, ", ", func(_ int, c *sqltarget.Column) string { return "t." + quote(c.Name) })
		from = fmt.Sprintf(", LATERAL (SELECT %s FROM %s t WHERE %s OFFSET 0) t", columns, search.Table, same)
	}
	// Unlike a cast, format gives the type's own output.
	read := joinColumns(search.Read, "", func(_ int, c *sqltarget.Column) string {
		return fmt.Sprintf(", min(format('%%s', t.%s)) FILTER (WHERE t.%[1]s IS NOT NULL)", quote(c.Name))
	})
	query := fmt.Sprintf("SELECT v.n, count(*)%s FROM %s v %s GROUP BY v.n", read, givenRows(given), from)
	result := x.conn.Conn().PgConn().ExecParams(ctx, query, params(given), nil, pgdb.AllBinary, nil).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	found := make([]sqltarget.Found, len(search.Rows))
	for _, row := range result.Rows {
		n, _ := strconv.Atoi(string(row[0]))
		f := &found[n-1]
		f.Count, _ = strconv.Atoi(string(row[1]))
		for i, text := range row[2:] {
			f.Values = append(f.Values, wire.Value{Text: string(pgdb.ToWire(search.Read[i].Kind, text)), Valid: text != nil})
		}
	}
	return found, nil
}

// Referrers leaves out the copy of a key that each partition of the child has.
func (x *tx) Referrers(ctx context.Context, t *sqltarget.Table) ([]sqltarget.Referrer, error) {
	rows, _ := x.conn.Query(ctx, `
		SELECT conrelid::regclass::text, `+columnNames("c.conrelid", "c.conkey")+`, `+columnNames("c.confrelid", "c.confkey")+`,
			confdeltype IN ('a', 'r')
		FROM pg_constraint c WHERE contype = 'f' AND confrelid = $1::text::regclass
			AND NOT EXISTS (SELECT FROM pg_constraint original WHERE original.oid = c.conparentid AND original.confrelid = c.confrelid)
		ORDER BY 1, conname`, t.Name)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[sqltarget.Referrer])
}

// Referrers makes every key restrict, as a replica runs no cascade.
func (r *replicaSession) Referrers(ctx context.Context, t *sqltarget.Table) ([]sqltarget.Referrer, error) {
	referrers, err := r.tx.Referrers(ctx, t)
	for i := range referrers {
		referrers[i].Restricts = true
	}
	return referrers, err
}

// FailedChecks evaluates the constraints for which the rows have all columns. It skips those on a column with a
// collation of its own, which the given values lack.
func (x *tx) FailedChecks(ctx context.Context, s sqltarget.RowSet) ([]*sqltarget.RowError, error) {
	type check struct {
		Name, Expression string
		Columns          []string
	}
	rows, _ := x.conn.Query(ctx, `SELECT conname::text, pg_get_expr(conbin, conrelid), `+columnNames("conrelid", "conkey")+`
		FROM pg_constraint WHERE conrelid = $1::text::regclass AND contype = 'c' AND NOT EXISTS (
			SELECT FROM pg_attribute JOIN pg_collation l ON l.oid = attcollation
			WHERE attrelid = conrelid AND attnum = ANY (conkey) AND collname <> 'default')
		ORDER BY 1`, s.Table.Name)
	checks, err := pgx.CollectRows(rows, pgx.RowToStructByPos[check])
	if err != nil {
		return nil, err
	}
	failed := make([]*sqltarget.RowError, len(s.Rows))
	for _, c := range checks {
		if slices.ContainsFunc(c.Columns, func(name string) bool { return s.Index(name) < 0 }) {
			continue
		}
		violates, err := x.evaluate(ctx, s, "NOT ("+c.Expression+")")
		if err != nil {
			return nil, err
		}
		rowErr := &sqltarget.RowError{
			Column: s.Table.Constraints[c.Name],
			Reason: fmt.Sprintf("new row for relation %s violates check constraint %q", s.Table.Name, c.Name),
		}
		for i := range failed {
			if violates[i] && failed[i] == nil {
				failed[i] = rowErr
			}
		}
	}
	return failed, nil
}

// Bound counts only the keys that name the parent itself, not the copies that the server makes for the parent's partitions.
func (x *tx) Bound(ctx context.Context, s sqltarget.RowSet, f sqltarget.ForeignKey) ([]bool, error) {
	var condition string
	err := x.conn.QueryRow(ctx, `SELECT coalesce(string_agg('(' || pg_get_partition_constraintdef(conrelid) || ')', ' OR '), 'false')
		FROM pg_partition_tree($1::text::regclass) JOIN pg_constraint c ON conrelid = relid
		WHERE contype = 'f' AND conparentid = 0 AND confrelid = $2::text::regclass
			AND `+columnNames("c.conrelid", "c.conkey")+` = $3 AND `+columnNames("c.confrelid", "c.confkey")+` = $4`,
		s.Table.Name, f.Parent, f.From, f.To).Scan(&condition)
	if err != nil {
		return nil, err
	}
	return x.evaluate(ctx, s, condition)
}

// evaluate reports for each row whether a condition on the table's columns is true.
func (x *tx) evaluate(ctx context.Context, s sqltarget.RowSet, condition string) ([]bool, error) {
	named := joinColumns(s.Columns, ", ", func(i int, c *sqltarget.Column) string {
		return fmt.Sprintf("v.c%d::%s AS %s", i, c.Type, quote(c.Name))
	})
	query := fmt.Sprintf("SELECT v.n FROM %s v WHERE (SELECT %s FROM (SELECT %s) t)", givenRows(s), condition, named)
	result := x.conn.Conn().PgConn().ExecParams(ctx, query, params(s), nil, pgdb.AllBinary, nil).Read()
	holds := make([]bool, len(s.Rows))
	for _, row := range result.Rows {
		n, _ := strconv.Atoi(string(row[0]))
		holds[n-1] = true
	}
	return holds, result.Err
}
