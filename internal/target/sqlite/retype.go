package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

var _ target.Retyper = (*Target)(nil)

// Retype rebuilds the tables that have numbers in TEXT columns, each in one transaction.
func (t *Target) Retype(ctx context.Context, tables []target.Table) error {
	for _, table := range tables {
		err := t.changeSchema(ctx, table.Name, func(conn *sql.Conn) error { return t.dialect.retype(ctx, conn, table) })
		if err != nil && !errors.Is(err, target.ErrNoTable) {
			return fmt.Errorf("giving table %s numeric columns: %w", table.Name, err)
		}
	}
	return nil
}

// retype leaves a key that may have a fraction as text, since SQLite might convert it to another float than the one
// that later writes look for.
func (d *dialect) retype(ctx context.Context, conn *sql.Conn, table target.Table) error {
	layout, text, err := d.layout(ctx, conn, table.Name)
	if err != nil || !layout.Made {
		return err
	}
	columns := sqltarget.Names(layout.Columns)
	values := make([]string, len(columns))
	for i, name := range columns {
		values[i] = quote(name)
	}
	original := text.String()
	for _, c := range table.Columns {
		typ := typeFor(c)
		column, found := text.column(c.Name)
		staysText := typ == "TEXT" || c.Kind != wire.BigInt && slices.Contains(table.Key, c.Name)
		if !found || staysText || sqltarget.ColumnOf(layout, c.Name).Type != "TEXT" {
			continue
		}
		column.retype("TEXT", typ)
		column.mark(cmp.Or(sqltarget.ColumnOf(layout, c.Name).ID, c.Identity())) // the new type ends the bare form
		text.set(column)
		const asInteger = "iif(CAST(CAST(%[1]s AS INTEGER) AS TEXT) = %[1]s, CAST(%[1]s AS INTEGER), %[1]s)"
		values[slices.Index(columns, c.Name)] = fmt.Sprintf(asInteger, quote(c.Name))
	}
	if text.String() == original {
		return nil
	}
	return sqltarget.ExecAll(ctx, conn, text.rebuild(columns, values))
}
