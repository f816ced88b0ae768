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
func (d *dialect) Change(ctx context.Context, conn *sql.Conn, steps []sqltarget.Step) error {
	for _, s := range steps {
		if err := d.change(ctx, conn, s); err != nil {
			return err
		}
	}
	return conn.Raw(func(raw any) error {
		broken, _, err := raw.(driver.DBStatus).Status(driver.DBStatusDeferredFKs, false)
		if err == nil && broken > 0 {
			return &sqltarget.Fault{Cause: sqltarget.Dangling, Reason: "FOREIGN KEY constraint failed"}
		}
		return err
	})
}

// statements returns what is done to a row that exists, and to one that does not. OR ABORT
// overrides a table's own ON CONFLICT REPLACE, which would delete another row.
func (d *dialect) statements(s sqltarget.Step) (change, insert string) {
	where := " WHERE " + sqltarget.Join(s.Columns[:s.KeyLen], " AND ", func(c *sqltarget.Column) string {
		if c.Folded { // A key that is spelled differently is another record's.
			return "(" + quote(c.Name) + ", " + quote(c.Name) + " COLLATE BINARY) = (?, ?)"
		}
		return quote(c.Name) + " = ?"
	})
	switch {
	case s.Action == target.Delete:
		change = "DELETE FROM " + s.Table.Name + where
	case len(s.Columns) > s.KeyLen:
		change = "UPDATE OR ABORT " + s.Table.Name + " SET " + sqltarget.Equals(d, s.Columns[s.KeyLen:], ", ") + where
	default: // which only tells whether the row is there
		change = "UPDATE OR ABORT " + s.Table.Name + " SET " + quote(s.Columns[0].Name) + " = " + quote(s.Columns[0].Name) + where
	}
	return change, "INSERT OR ABORT INTO " + s.Table.Name + " (" + sqltarget.Join(s.Columns, ", ", d.Order) + ") VALUES (" +
		sqltarget.Repeat("?", ",", len(s.Columns)) + ")"
}

func (d *dialect) change(ctx context.Context, conn *sql.Conn, s sqltarget.Step) error {
	var prepared [2]*sql.Stmt
	first, second := d.statements(s)
	for i, statement := range []string{first, second} {
		var err error
		if prepared[i], err = conn.PrepareContext(ctx, statement); err != nil {
			return err
		}
		defer func() { _ = prepared[i].Close() }()
	}
	var values, args []any
	for _, row := range s.Rows {
		if err := ctx.Err(); err != nil {
			return err
		}
		values = sqltarget.Args(values[:0], d, s.Columns, row)
		args = append(args[:0], values[s.KeyLen:]...)
		for i, c := range s.Columns[:s.KeyLen] {
			if args = append(args, values[i]); c.Folded {
				args = append(args, values[i])
			}
		}
		// The driver would start a goroutine for each call with a context.
		result, err := prepared[0].Exec(args...)
		if err != nil {
			return err
		}
		if found, _ := result.RowsAffected(); found == 0 && s.Action == target.Upsert {
			if _, err := prepared[1].Exec(values...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (*dialect) Fault(err error, s *sqltarget.Shape) *sqltarget.Fault {
	e, ok := errors.AsType[*driver.Error](err)
	if !ok || !slices.Contains([]int{codes.SQLITE_CONSTRAINT, codes.SQLITE_MISMATCH, codes.SQLITE_TOOBIG}, e.Code()&0xff) {
		return nil
	}
	// SQLite names a column only in its message.
	fault := &sqltarget.Fault{Reason: e.Error()}
	for _, c := range s.Table.Columns {
		if strings.Contains(fault.Reason, "."+c.Name+" (") {
			fault.Column = c.Name
		}
	}
	switch e.Code() {
	case codes.SQLITE_CONSTRAINT_UNIQUE, codes.SQLITE_CONSTRAINT_PRIMARYKEY:
		fault.Cause = sqltarget.Duplicate
	case codes.SQLITE_CONSTRAINT_FOREIGNKEY:
		fault.Cause = sqltarget.Dangling
	case codes.SQLITE_CONSTRAINT_NOTNULL:
		if s.Action == target.Upsert && s.Index(fault.Column) < 0 {
			fault.Cause = sqltarget.Incomplete
		}
	}
	return fault
}
