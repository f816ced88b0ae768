package sqlite

import (
	"context"
	"database/sql"

	"github.com/tidings/tidings/internal/target/sqltarget"
)

// ChangeCycle is Change, which checks foreign keys only at its end.
func (d *dialect) ChangeCycle(ctx context.Context, conn *sql.Conn, rowSets []sqltarget.RowSet) error {
	return d.Change(ctx, conn, rowSets)
}

func (*dialect) Referrers(ctx context.Context, conn *sql.Conn, t *sqltarget.Table) (referrers []sqltarget.Referrer, err error) {
	name, err := parseName(t.Name)
	if err != nil {
		return nil, err
	}
	var (
		first, restricts bool
		child, from, to  string
	)
	err = catalog{conn: conn, name: name}.query(ctx, `SELECT f.seq = 0, s.name, f."from", coalesce(`+referredColumn+`, ''),
			f.on_delete IN ('NO ACTION', 'RESTRICT')
		FROM sqlite_schema s, pragma_foreign_key_list(s.name) f
		WHERE s.type = 'table' AND f."table" = ? COLLATE NOCASE ORDER BY s.name, f.id, f.seq`, func() {
		referrers = sqltarget.AddReferrer(referrers, first, quote(child), from, to, restricts)
	}, &first, &child, &from, &to, &restricts)
	return referrers, err
}

// referredColumn is the parent's column of the foreign key f. A reference that names no column is to the primary key.
const referredColumn = `(SELECT name FROM pragma_table_info(f."table")
	WHERE name = f."to" COLLATE NOCASE OR f."to" IS NULL AND pk = f.seq + 1)`
