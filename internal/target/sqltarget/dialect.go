package sqltarget

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"iter"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Dialect is what DB needs to know of an engine that is reached through database/sql.
type Dialect interface {
	// Syntax returns the engine's fixed pieces of SQL.
	Syntax() Syntax

	// Table describes a table as it is now, or fails with target.ErrNoTable.
	Table(ctx context.Context, conn *sql.Conn, name string) (*Table, error)

	// Stamps serves target.Stamper.
	Stamps(ctx context.Context, conn *sql.Conn, tables []string) (map[string]target.Stamp, error)

	// Triggers and CaptureOwner serve target.TriggerCatalog.
	Triggers(ctx context.Context, conn *sql.Conn, table string) ([]target.Trigger, error)
	CaptureOwner(ctx context.Context, conn *sql.Conn) (target.CaptureOwner, error)

	// Create returns the CREATE TABLE IF NOT EXISTS statement of a table.
	Create(ctx context.Context, conn *sql.Conn, table target.Table) (string, error)

	// Change writes the row sets under the caller's savepoint, and checks every constraint.
	Change(ctx context.Context, conn *sql.Conn, rowSets []RowSet) error

	// ChangeCycle is Change for the rows of Session.AttemptCycle.
	ChangeCycle(ctx context.Context, conn *sql.Conn, rowSets []RowSet) error

	// EntryQuery returns a query for the id and the value of each row of tidings_note that has one of these ids.
	EntryQuery(ids []string) (query string, args []any)

	// Referrers is as in Session.
	Referrers(ctx context.Context, conn *sql.Conn, t *Table) ([]Referrer, error)

	// RowError classifies an error of the driver. It returns nil if the error was not caused by a row.
	RowError(err error, s *Shape) *RowError

	// Placeholder returns the placeholder for a column's values, and Bind the argument for a wire text.
	Placeholder(c *Column) string
	Bind(c *Column, text string) driver.Value

	// Read returns an expression for a column's values, and ToWire the wire text of what that gives.
	Read(c *Column) string
	ToWire(c *Column, read string) string

	// Order returns an expression that sorts a column as it compares with its Placeholder.
	Order(c *Column) string
}

// Syntax is the part of a dialect that never varies.
type Syntax struct {
	Engine               string // names the file of the ledger's DDL
	Quote                func(name string) string
	Begin                []string // the statements that start a transaction
	OnCheckpointConflict string   // ends an INSERT into tidings_checkpoint, so that it leaves an existing row alone
	OnNoteConflict       string   // ends an INSERT into tidings_note, so that it sets the value of an existing row
	Chunk                int      // the most rows in one statement

	OpenRemedy string // ends the error of a connection that cannot be made
}

// chunkBytes keeps a statement of several rows far below any server's limit.
const chunkBytes = 256 << 10

// Chunks splits items into slices of at most count items and chunkBytes. An item above chunkBytes gets a slice of its own.
func Chunks[T any](items []T, count int, size func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		start, bytes := 0, 0
		for i, item := range items {
			bytes += size(item)
			if i > start && (i-start == count || bytes > chunkBytes) {
				if !yield(items[start:i]) {
					return
				}
				start = i
				bytes = size(item)
			}
		}
		if start < len(items) {
			yield(items[start:])
		}
	}
}

// Size returns the bytes of a row's values.
func Size(row []wire.Value) (bytes int) {
	for _, v := range row {
		bytes += len(v.Text)
	}
	return bytes
}

// Repeat returns n copies of a piece of SQL with a separator between them.
func Repeat(piece, separator string, n int) string {
	return strings.Repeat(piece+separator, n-1) + piece
}

// Join joins a piece of SQL for every column.
func Join(columns []*Column, separator string, piece func(*Column) string) string {
	pieces := make([]string, len(columns))
	for i, c := range columns {
		pieces[i] = piece(c)
	}
	return strings.Join(pieces, separator)
}

// Equals returns "column = placeholder" for each column.
func Equals(d Dialect, columns []*Column, separator string) string {
	quote := d.Syntax().Quote
	return Join(columns, separator, func(c *Column) string { return quote(c.Name) + " = " + d.Placeholder(c) })
}

// AnyKey returns a condition for the rows that have one of n keys.
func AnyKey(d Dialect, key []*Column, n int) string {
	if len(key) == 1 {
		return d.Syntax().Quote(key[0].Name) + " IN (" + Repeat(d.Placeholder(key[0]), ",", n) + ")"
	}
	return Repeat("("+Equals(d, key, " AND ")+")", " OR ", n)
}

// Args appends the arguments for each row. The columns describe a row's leading values, and any further values are skipped.
func Args(args []any, d Dialect, columns []*Column, rows ...[]wire.Value) []any {
	for _, row := range rows {
		for i, c := range columns {
			if row[i].Valid {
				args = append(args, d.Bind(c, row[i].Text))
			} else {
				args = append(args, nil)
			}
		}
	}
	return args
}
