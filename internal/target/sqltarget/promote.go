package sqltarget

import (
	"context"
	"database/sql"
	"errors"

	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
)

// WithConn lends a connection to an engine's own queries.
func (db *DB) WithConn(ctx context.Context, use func(*sql.Conn) error) error {
	return db.withConn(ctx, use)
}

// Alter runs the statements in order, on one connection.
func (db *DB) Alter(ctx context.Context, statements []string) error {
	return db.withConn(ctx, func(conn *sql.Conn) error { return ExecAll(ctx, conn, statements) })
}

// DropLedger implements target.Promoter. The checkpoints go last, so that a repeat after a crash finds them.
func (db *DB) DropLedger(ctx context.Context, inUse func(name string, state []byte) bool) (gone bool, err error) {
	used := false
	err = db.withConn(ctx, func(conn *sql.Conn) error {
		if _, err := db.dialect.Table(ctx, conn, "tidings_checkpoint"); err != nil {
			return err
		}
		var (
			name  string
			state []byte
		)
		const query = "SELECT subscriber, state FROM tidings_checkpoint WHERE subscriber <> ''"
		return sqlrows.ForEach(ctx, conn, query, nil, []any{&name, &state}, func() {
			used = used || inUse(name, state)
		})
	})
	if errors.Is(err, target.ErrNoTable) {
		return true, nil
	}
	if err != nil || used {
		return false, err
	}
	// Without the row of the format, the ledger counts as not installed, so a new subscriber makes whichever table is missing.
	err = db.Alter(ctx, []string{
		"CREATE TABLE IF NOT EXISTS tidings_promoted (subscriber varchar(191) PRIMARY KEY)",
		"REPLACE INTO tidings_promoted SELECT subscriber FROM tidings_checkpoint WHERE subscriber <> '' AND subscriber NOT LIKE '/%'",
		"DELETE FROM tidings_checkpoint", "DROP TABLE IF EXISTS tidings_note", "DROP TABLE IF EXISTS tidings_checkpoint",
	})
	return err == nil, err
}

// WasPromoted implements target.Promoter.
func (db *DB) WasPromoted(ctx context.Context, subscriber string) (listed bool, err error) {
	err = db.withConn(ctx, func(conn *sql.Conn) error {
		if _, err := db.dialect.Table(ctx, conn, "tidings_promoted"); err != nil {
			return err
		}
		return conn.QueryRowContext(ctx, "SELECT count(*) > 0 FROM tidings_promoted WHERE subscriber = ?", subscriber).Scan(&listed)
	})
	if errors.Is(err, target.ErrNoTable) {
		return false, nil
	}
	return listed, err
}
