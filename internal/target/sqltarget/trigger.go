package sqltarget

import (
	"context"
	"database/sql"

	"github.com/tidings/tidings/internal/target"
)

var _ target.TriggerCatalog = (*DB)(nil)

// Triggers returns a table's triggers.
func (db *DB) Triggers(ctx context.Context, table string) (triggers []target.Trigger, err error) {
	err = db.withConn(ctx, func(conn *sql.Conn) error {
		triggers, err = db.dialect.Triggers(ctx, conn, table)
		return err
	})
	return triggers, err
}

// CaptureOwner tells whom the database's capture triggers work for.
func (db *DB) CaptureOwner(ctx context.Context) (owner target.CaptureOwner, err error) {
	err = db.withConn(ctx, func(conn *sql.Conn) error {
		owner, err = db.dialect.CaptureOwner(ctx, conn)
		return err
	})
	return owner, err
}
