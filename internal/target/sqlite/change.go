package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Change runs prepared statements row by row, as there are no round trips to save.
func (d *dialect) Change(ctx context.Context, conn *sql.Conn, rowSets []sqltarget.RowSet) error {
	for _, s := range rowSets {
		if err := d.change(ctx, conn, s); err != nil {
			return err
		}
	}
	return conn.Raw(func(raw any) error {
		violations, _, err := raw.(driver.DBStatus).Status(driver.DBStatusDeferredFKs, false)
		if err != nil {
			return err
		}
		if violations > 0 {
			return &sqltarget.RowError{Cause: sqltarget.ForeignKeyViolation, Reason: "FOREIGN KEY constraint failed"}
		}
		return nil
	})
}

// statements returns what is done to a row that exists, and to one that does not. OR ABORT
// overrides a table's own ON CONFLICT REPLACE, which would delete another row.
func (d *dialect) statements(s sqltarget.RowSet) (change, insert string) {
	where := " WHERE " + sqltarget.Join(s.Columns[:s.KeyLen], " AND ", func(c *sqltarget.Column) string {
		if c.Folded { // A key that is equal under the collation but has another text belongs to another record.
			return "(" + quote(c.Name) + ", " + quote(c.Name) + " COLLATE BINARY) = (?, ?)"
		}
		return quote(c.Name) + " = ?"
	})
	switch {
	case s.Action == target.Delete:
		change = "DELETE FROM " + s.Table.Name + where
	case len(s.Columns) > s.KeyLen:
		change = "UPDATE OR ABORT " + s.Table.Name + " SET " + sqltarget.Equals(d, s.Columns[s.KeyLen:], ", ") + where
	default: // The write has only key columns, so the update merely tells whether the row exists.
		change = "UPDATE OR ABORT " + s.Table.Name + " SET " + quote(s.Columns[0].Name) + " = " + quote(s.Columns[0].Name) + where
	}
	return change, "INSERT OR ABORT INTO " + s.Table.Name + " (" + sqltarget.Join(s.Columns, ", ", d.Order) + ") VALUES (" +
		sqltarget.Repeat("?", ",", len(s.Columns)) + ")"
}

func (d *dialect) change(ctx context.Context, conn *sql.Conn, s sqltarget.RowSet) error {
	changeSQL, insertSQL := d.statements(s)
	change, err := conn.PrepareContext(ctx, changeSQL)
	if err != nil {
		return err
	}
	defer func() { _ = change.Close() }()
	insert, err := conn.PrepareContext(ctx, insertSQL)
	if err != nil {
		return err
	}
	defer func() { _ = insert.Close() }()
	var values, args []any
	for _, row := range s.Rows {
		if err := ctx.Err(); err != nil {
			return err
		}
		values = sqltarget.Args(values[:0], d, s.Columns, row)
		args = append(args[:0], values[s.KeyLen:]...)
		for i, c := range s.Columns[:s.KeyLen] {
			args = append(args, values[i])
			if c.Folded {
				args = append(args, values[i])
			}
		}
		// The driver would start a goroutine for each call with a context.
		result, err := change.Exec(args...)
		if err != nil {
			return err
		}
		if found, _ := result.RowsAffected(); found == 0 && s.Action == target.Upsert {
			if _, err := insert.Exec(values...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (*dialect) RowError(err error, s *sqltarget.Shape) *sqltarget.RowError {
	e, ok := errors.AsType[*driver.Error](err)
	if !ok || !slices.Contains([]int{codes.SQLITE_CONSTRAINT, codes.SQLITE_MISMATCH, codes.SQLITE_TOOBIG}, e.Code()&0xff) {
		return nil
	}
	// SQLite names a column only in its message.
	rowErr := &sqltarget.RowError{Reason: e.Error()}
	for _, c := range s.Table.Columns {
		if strings.Contains(rowErr.Reason, "."+c.Name+" (") {
			rowErr.Column = c.Name
		}
	}
	switch e.Code() {
	case codes.SQLITE_CONSTRAINT_UNIQUE, codes.SQLITE_CONSTRAINT_PRIMARYKEY:
		rowErr.Cause = sqltarget.UniqueViolation
	case codes.SQLITE_CONSTRAINT_FOREIGNKEY:
		rowErr.Cause = sqltarget.ForeignKeyViolation
	case codes.SQLITE_CONSTRAINT_NOTNULL:
		if s.Action == target.Upsert && s.Index(rowErr.Column) < 0 {
			rowErr.Cause = sqltarget.MissingColumn
		}
	}
	return rowErr
}
