package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

const (
	columnAccessDenied = 1143

	// detachTries bounds the temporary values that are tried for the rows of a cycle.
	detachTries = 4
)

// ChangeCycle works around InnoDB, which checks each row as it is written. Any user may turn that check off for a session.
func (d *dialect) ChangeCycle(ctx context.Context, conn *sql.Conn, rowSets []sqltarget.RowSet) error {
	if rowSets[0].Action == target.Delete {
		return d.deleteCycle(ctx, conn, rowSets)
	}
	// Without the checks an update would not cascade, so the rows are only inserted.
	err := withoutChecks(ctx, conn, func() error {
		for _, s := range rowSets {
			if s.Action != target.Upsert {
				return &sqltarget.RowError{Cause: sqltarget.ForeignKeyViolation}
			}
			if err := (writer{dialect: d, conn: conn, Shape: s.Shape}).insert(ctx, s.Rows, false); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, s := range rowSets {
		for _, f := range s.Table.ForeignKeys {
			if err := d.checkParents(ctx, conn, s, f); err != nil {
				return err
			}
		}
	}
	return nil
}

// withoutChecks runs work with foreign keys unchecked. It closes a connection on which it cannot turn them on again.
func withoutChecks(ctx context.Context, conn *sql.Conn, work func() error) (err error) {
	defer func() {
		if _, restoreErr := conn.ExecContext(ctx, "SET foreign_key_checks = 1"); restoreErr != nil {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn })
			err = restoreErr
		}
	}()
	if _, err := conn.ExecContext(ctx, "SET foreign_key_checks = 0"); err != nil {
		return err
	}
	return work()
}

// checkParents does what InnoDB would have done: it finds the parent of each stored row, and locks it until the commit.
func (d *dialect) checkParents(ctx context.Context, conn *sql.Conn, s sqltarget.RowSet, f sqltarget.ForeignKey) error {
	var same, refers []string
	for i, from := range f.From {
		same = append(same, "p."+mysqldb.Quote(f.To[i])+" = c."+mysqldb.Quote(from))
		refers = append(refers, "c."+mysqldb.Quote(from)+" IS NOT NULL")
	}
	key := s.Columns[:s.KeyLen]
	hasKey := sqltarget.Join(key, " AND ", func(c *sqltarget.Column) string { return "c." + name(c) + " = " + d.Placeholder(c) })
	for rows := range sqltarget.Chunks(s.Rows, syntax.Chunk/s.KeyLen, sqltarget.Size) {
		query := fmt.Sprintf("SELECT COUNT(*) - COUNT(p.%s) FROM %s c LEFT JOIN %s p ON %s WHERE %s AND (%s) LOCK IN SHARE MODE",
			mysqldb.Quote(f.To[0]), s.Table.Name, f.Parent, strings.Join(same, " AND "), strings.Join(refers, " AND "),
			sqltarget.Repeat("("+hasKey+")", " OR ", len(rows)))
		var orphans int
		err := conn.QueryRowContext(ctx, query, sqltarget.Args(nil, d, key, rows...)...).Scan(&orphans)
		if code := mysqldb.Code(err); orphans > 0 || code == tableAccessDenied || code == columnAccessDenied {
			return &sqltarget.RowError{Cause: sqltarget.ForeignKeyViolation}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// deleteCycle first points the rows away from each other. The deletes then run with the checks on, so the server
// still protects, or cascades to, the children in any table.
func (d *dialect) deleteCycle(ctx context.Context, conn *sql.Conn, rowSets []sqltarget.RowSet) error {
	if _, err := conn.ExecContext(ctx, "SAVEPOINT tidings_cycle"); err != nil {
		return err
	}
	for try := 0; ; try++ {
		err := d.detachAndDelete(ctx, conn, rowSets, try)
		_, refused := errors.AsType[*sqltarget.RowError](err)
		if try+1 == detachTries || !refused && d.RowError(err, rowSets[0].Shape) == nil {
			return err
		}
		if _, err := conn.ExecContext(ctx, "ROLLBACK TO SAVEPOINT tidings_cycle"); err != nil {
			return err
		}
	}
}

func (d *dialect) detachAndDelete(ctx context.Context, conn *sql.Conn, rowSets []sqltarget.RowSet, try int) error {
	for i, s := range rowSets {
		for _, f := range s.Table.ForeignKeys {
			// A row may keep a parent that is deleted after it.
			if !slices.ContainsFunc(rowSets[:i+1], func(parent sqltarget.RowSet) bool { return parent.Table.Name == f.Parent }) {
				continue
			}
			if err := d.detach(ctx, conn, s, f, try); err != nil {
				return err
			}
		}
	}
	return d.Change(ctx, conn, rowSets)
}

// detach gives one column of a foreign key a temporary value. That is never a column which other rows refer to,
// because the delete would then miss them.
func (d *dialect) detach(ctx context.Context, conn *sql.Conn, s sqltarget.RowSet, f sqltarget.ForeignKey, try int) error {
	referrers, err := d.Referrers(ctx, conn, s.Table)
	if err != nil {
		return err
	}
	var column *sqltarget.Column
	for _, from := range f.From {
		referred := slices.ContainsFunc(referrers, func(r sqltarget.Referrer) bool { return slices.Contains(r.To, from) })
		if !referred && s.Index(from) < 0 && !slices.Contains(s.Table.Key, from) {
			column = s.Table.Column(from)
		}
	}
	if column == nil {
		return nil
	}
	values := detachedValues(column)
	if len(values) == 0 {
		return nil
	}
	rows := make([][]wire.Value, len(s.Rows))
	for i, key := range s.Rows {
		rows[i] = append(slices.Clone(key), values[try%len(values)](i+try/len(values)*len(rows)))
	}
	shape := &sqltarget.Shape{Table: s.Table, Action: target.Update, Columns: append(slices.Clone(s.Columns), column), KeyLen: s.KeyLen}
	return withoutChecks(ctx, conn, func() error { return writer{dialect: d, conn: conn, Shape: shape}.write(ctx, rows) })
}

// detachedValues returns generators of values that no parent is likely to have.
func detachedValues(c *sqltarget.Column) (generators []func(n int) wire.Value) {
	if c.Nullable {
		generators = append(generators, func(int) wire.Value { return wire.Value{} })
	}
	if c.Unsigned && (c.Kind == wire.Int || c.Kind == wire.BigInt) {
		highest := ^uint64(0) >> (64 - c.Bits)
		generators = append(generators, func(n int) wire.Value {
			return wire.Value{Text: strconv.FormatUint(highest-uint64(n), 10), Valid: true}
		})
	}
	return append(generators, sqltarget.UnusedValues(c)...)
}

func (*dialect) Referrers(ctx context.Context, conn *sql.Conn, t *sqltarget.Table) (referrers []sqltarget.Referrer, err error) {
	table, err := mysqldb.ParseTable(t.Name)
	if err != nil {
		return nil, err
	}
	c := catalog{conn: conn, database: table.Database, name: table.Name}
	if err := conn.QueryRowContext(ctx, "SELECT DATABASE()").Scan(&c.current); err != nil {
		return nil, err
	}
	if c.database == "" {
		c.database = c.current
	}
	// Both queries name the schema, since the server would otherwise open every table of every database.
	var child, constraint, from, to string
	cascades := map[string]bool{}
	err = c.query(ctx, `SELECT constraint_name FROM information_schema.referential_constraints
		WHERE constraint_schema = ? AND referenced_table_name = ? AND delete_rule NOT IN ('RESTRICT', 'NO ACTION')`,
		func() { cascades[constraint] = true }, &constraint)
	if err != nil {
		return nil, err
	}
	var first bool
	err = c.query(ctx, `SELECT ordinal_position = 1, table_name, constraint_name, column_name, referenced_column_name
		FROM information_schema.key_column_usage WHERE table_schema = ? AND referenced_table_name = ?
			AND referenced_table_schema = table_schema ORDER BY table_name, constraint_name, ordinal_position`, func() {
		referrers = sqltarget.AddReferrer(referrers, first, c.tableName(c.database, child), from, to, !cascades[constraint])
	}, &first, &child, &constraint, &from, &to)
	return referrers, err
}
