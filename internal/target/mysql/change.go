package mysql

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

const (
	maxArgs = 60_000 // A prepared statement takes 65,535.

	// caseRows is small, since each row of an UPDATE searches its CASE from the start.
	caseRows = 64
)

func (d *dialect) Change(ctx context.Context, conn *sql.Conn, rowSets []sqltarget.RowSet) error {
	for _, s := range rowSets {
		w := writer{dialect: d, conn: conn, Shape: s.Shape}
		if err := w.write(ctx, s.Rows); err != nil {
			return err
		}
	}
	return nil
}

type writer struct {
	*dialect
	conn *sql.Conn
	*sqltarget.Shape
}

func (w writer) key() []*sqltarget.Column { return w.Columns[:w.KeyLen] }

// write looks the rows up first, unless an upsert can only collide with the row that has exactly its key.
func (w writer) write(ctx context.Context, rows [][]wire.Value) error {
	folded := slices.ContainsFunc(w.key(), func(c *sqltarget.Column) bool { return c.Folded })
	insertable := w.Action == target.Upsert && w.insertable()
	if insertable && !folded && w.Shape.Table.UniqueIndexes == 1 {
		return w.insert(ctx, rows, true)
	}
	var absent [][]wire.Value
	if folded || w.Action == target.Upsert {
		stored, err := sqltarget.Lookup(ctx, w.conn, w.dialect, sqltarget.RowSet{Shape: w.Shape, Rows: rows}, w.KeyLen, " FOR UPDATE")
		if err != nil {
			return err
		}
		var present [][]wire.Value
		for i, row := range rows {
			if stored[i] != nil {
				present = append(present, row)
			} else if w.Action == target.Upsert {
				absent = append(absent, row)
			}
		}
		rows = present
	}
	var err error
	switch {
	case w.Action == target.Delete:
		err = w.delete(ctx, rows)
	case insertable: // Each row is there and locked, and InnoDB looks at the primary key first.
		err = w.insert(ctx, rows, true)
	default:
		err = w.update(ctx, rows)
	}
	if err != nil {
		return err
	}
	return w.insert(ctx, absent, false)
}

// insertable reports whether an INSERT can serve to update a row, which is the fastest way. It must
// collide on the primary key, and the defaults of the columns that it omits must not fail a check.
func (w writer) insertable() bool {
	t := w.Shape.Table
	return w.KeyedBy(t.Key) && !slices.ContainsFunc(t.Columns, func(c *sqltarget.Column) bool {
		return (c.Required || c.AutoIncrement || t.HasChecks) && w.Index(c.Name) < 0
	})
}

func name(c *sqltarget.Column) string { return mysqldb.Quote(c.Name) }

func (w writer) insert(ctx context.Context, rows [][]wire.Value, overwrite bool) error {
	head := "INSERT INTO " + w.Shape.Table.Name + " (" + sqltarget.Join(w.Columns, ", ", name) + ") VALUES "
	placeholders := "(" + sqltarget.Repeat("?", ",", len(w.Columns)) + ")"
	tail := ""
	if overwrite {
		// If the write has only key columns, the last of them is set to its own value.
		tail = " ON DUPLICATE KEY UPDATE " + sqltarget.Join(w.Columns[min(w.KeyLen, len(w.Columns)-1):], ", ",
			func(c *sqltarget.Column) string { return name(c) + " = VALUES(" + name(c) + ")" })
	}
	var args []any
	for rows := range sqltarget.Chunks(rows, maxArgs/len(w.Columns), sqltarget.Size) {
		args = sqltarget.Args(args[:0], w.dialect, w.Columns, rows...)
		if _, err := w.conn.ExecContext(ctx, head+sqltarget.Repeat(placeholders, ",", len(rows))+tail, args...); err != nil {
			return err
		}
	}
	return nil
}

func (w writer) update(ctx context.Context, rows [][]wire.Value) error {
	if len(w.Columns) == w.KeyLen {
		return nil
	}
	// A single row may be changing its key, which a later CASE would no longer find.
	if len(rows) == 1 {
		set := w.Columns[w.KeyLen:]
		sets := sqltarget.Join(set, ", ", func(c *sqltarget.Column) string { return name(c) + " = ?" })
		statement := "UPDATE " + w.Shape.Table.Name + " SET " + sets + " WHERE " + sqltarget.AnyKey(w.dialect, w.key(), 1)
		args := sqltarget.Args(nil, w.dialect, set, rows[0][w.KeyLen:])
		_, err := w.conn.ExecContext(ctx, statement, sqltarget.Args(args, w.dialect, w.key(), rows[0])...)
		return err
	}
	when := "WHEN " + sqltarget.Equals(w.dialect, w.key(), " AND ") + " THEN ?"
	size := func(row []wire.Value) int { return sqltarget.Size(row) + len(row)*sqltarget.Size(row[:w.KeyLen]) }
	for rows := range sqltarget.Chunks(rows, min(caseRows, maxArgs/len(w.Columns)/(w.KeyLen+1)), size) {
		var args []any
		sets := sqltarget.Join(w.Columns[w.KeyLen:], ", ", func(c *sqltarget.Column) string {
			i := w.Index(c.Name)
			for _, row := range rows {
				args = sqltarget.Args(args, w.dialect, w.key(), row)
				args = sqltarget.Args(args, w.dialect, w.Columns[i:i+1], row[i:])
			}
			return name(c) + " = CASE " + sqltarget.Repeat(when, " ", len(rows)) + " END"
		})
		statement := "UPDATE " + w.Shape.Table.Name + " SET " + sets + " WHERE " + sqltarget.AnyKey(w.dialect, w.key(), len(rows))
		if _, err := w.conn.ExecContext(ctx, statement, sqltarget.Args(args, w.dialect, w.key(), rows...)...); err != nil {
			return err
		}
	}
	return nil
}

func (w writer) delete(ctx context.Context, rows [][]wire.Value) error {
	for rows := range sqltarget.Chunks(rows, syntax.Chunk/w.KeyLen, sqltarget.Size) {
		statement := "DELETE FROM " + w.Shape.Table.Name + " WHERE " + sqltarget.AnyKey(w.dialect, w.key(), len(rows))
		if _, err := w.conn.ExecContext(ctx, statement, sqltarget.Args(nil, w.dialect, w.key(), rows...)...); err != nil {
			return err
		}
	}
	return nil
}

// causes has the errors that a row brings about, besides those of the SQLSTATE classes 22 (data) and 45 (SIGNAL).
var causes = map[uint16]sqltarget.Cause{
	1062: sqltarget.UniqueViolation, 1586: sqltarget.UniqueViolation, 1761: sqltarget.UniqueViolation, 1762: sqltarget.UniqueViolation,
	1216: sqltarget.ForeignKeyViolation, 1217: sqltarget.ForeignKeyViolation,
	1451: sqltarget.ForeignKeyViolation, 1452: sqltarget.ForeignKeyViolation,
	1364: sqltarget.MissingColumn,

	1048: sqltarget.BadValue, // NULL
	1118: sqltarget.BadValue, // the row is too large
	1265: sqltarget.BadValue, // would be truncated
	1366: sqltarget.BadValue, // not in the column's character set
	1526: sqltarget.BadValue, // no partition takes it
	1644: sqltarget.BadValue, // a trigger's SIGNAL
	3643: sqltarget.BadValue, // another SRID
	3819: sqltarget.BadValue, // CHECK in MySQL
	4025: sqltarget.BadValue, // CHECK in MariaDB

	// A key that is not in its column's character set cannot even be compared.
	1267: sqltarget.BadValue, 1270: sqltarget.BadValue, 1271: sqltarget.BadValue, 3854: sqltarget.BadValue, 3988: sqltarget.BadValue,
}

func (*dialect) RowError(err error, s *sqltarget.Shape) *sqltarget.RowError {
	e, ok := errors.AsType[*driver.MySQLError](err)
	if !ok {
		return nil
	}
	cause, known := causes[e.Number]
	if class := string(e.SQLState[:2]); !known && class != "22" && class != "45" {
		return nil
	}
	// The server names a column only in its message, after any value that it quotes.
	rowErr := &sqltarget.RowError{Cause: cause, Reason: e.Message}
	last := -1
	for _, c := range s.Table.Columns {
		mentions := []string{
			"'" + c.Name + "'", "." + c.Name + "'", "." + name(c), "." + c.Name + "` failed", "FOREIGN KEY (" + name(c) + ")",
		}
		for _, mention := range mentions {
			if at := strings.LastIndex(e.Message, mention); at > last {
				rowErr.Column = c.Name
				last = at
			}
		}
	}
	return rowErr
}
