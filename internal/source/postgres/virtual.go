package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// virtualColumn is a generated column that is computed when it is read. A trigger sees NULL in it.
type virtualColumn struct {
	Name       string
	Expression string
	Inputs     []string // the columns that the expression reads
}

func virtualColumns(ctx context.Context, tx pgx.Tx, table uint32) ([]virtualColumn, error) {
	return queryAll[virtualColumn](ctx, tx, `
		SELECT a.attname::text, pg_get_expr(adbin, adrelid), ARRAY(
			SELECT DISTINCT input.attname::text FROM pg_depend JOIN pg_attribute input ON input.attrelid = refobjid
			AND input.attnum = refobjsubid
			WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid AND refclassid = 'pg_class'::regclass AND refobjsubid <> adnum
			ORDER BY 1)
		FROM pg_attribute a JOIN pg_attrdef d ON adrelid = a.attrelid AND adnum = a.attnum
		WHERE a.attrelid = $1 AND a.attgenerated = 'v' ORDER BY a.attnum`, table)
}

// virtual returns the virtual columns that the trigger reads.
func (t tableCapture) virtual() []virtualColumn {
	read := wire.Schema{Columns: t.columns()}
	return slices.DeleteFunc(slices.Clone(t.table.virtual), func(v virtualColumn) bool { return read.Index(v.Name) < 0 })
}

// Compute returns statements that fill in a row's virtual columns. An assignment converts to the column's type, as a read does.
func (t tableCapture) Compute(row string) string {
	return joinEach(t.virtual(), " ", func(_ int, v virtualColumn) string {
		inputs := joinEach(v.Inputs, ", ", func(_ int, name string) string { return row + "." + identifier(name) })
		return fmt.Sprintf("%s.%s := (SELECT %s FROM (SELECT %s) inputs);", row, identifier(v.Name), v.Expression, inputs)
	})
}
