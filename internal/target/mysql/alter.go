package mysql

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

var _ target.Alterer = (*Target)(nil)

// AlterScript implements target.Alterer.
func (t *Target) AlterScript(ctx context.Context, a target.Alteration) (statements []string, err error) {
	err = t.WithConn(ctx, func(conn *sql.Conn) error {
		_, text, err := t.dialect.layout(ctx, conn, a.From.Name)
		if err != nil {
			return err
		}
		statements, err = alterScript(a, text)
		return err
	})
	return statements, err
}

// AlterTable changes names, types, key and marks in one ALTER TABLE, which the server makes instantly where it can.
// A named lock keeps other processes from altering the table between the check and that statement.
//
// The server finishes an ALTER TABLE whose client has gone. So the work outlasts its context, as when a revision restarts
// the subscriber, and still records where the rows have moved. Otherwise the table would count as replaced.
func (t *Target) AlterTable(ctx context.Context, a target.Alteration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		detached := context.WithoutCancel(ctx)
		done <- t.WithOwnConn(detached, func(conn *sql.Conn) error {
			return alterError(a, t.alterTable(detached, conn, a))
		})
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *Target) alterTable(ctx context.Context, conn *sql.Conn, a target.Alteration) error {
	// The table's readers queue behind an ALTER that waits for its lock.
	if _, err := conn.ExecContext(ctx, "SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1"); err != nil {
		return err
	}
	before, exists, err := t.dialect.storageOf(ctx, conn, a.From.Name)
	if err != nil {
		return err
	}
	if !exists {
		return target.ErrAltered
	}
	var locked sql.NullBool
	if err := conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, 2)", lockName(before.table)).Scan(&locked); err != nil {
		return err
	}
	if !locked.Bool {
		return target.ErrBusy
	}
	now, text, err := t.dialect.layout(ctx, conn, a.From.Name)
	if err != nil {
		return err
	}
	if err := sqltarget.CheckAlterable(t, a, now); err != nil {
		return err
	}
	if err := checkNewKey(ctx, conn, a); err != nil {
		return err
	}
	statements, err := alterScript(a, text)
	if err != nil {
		return err
	}
	return t.dialect.runKeepingStamp(ctx, conn, a.From.Name, statements)
}

// checkNewKey refuses a key with an added column unless the table is empty, since the server would make up a value for it.
func checkNewKey(ctx context.Context, conn *sql.Conn, a target.Alteration) error {
	addsKeyColumn := func(c target.ColumnChange) bool { return c.From == "" && slices.Contains(a.Key, c.To.Name) }
	if !slices.ContainsFunc(a.Columns, addsKeyColumn) {
		return nil
	}
	var hasRows bool
	if err := conn.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+a.From.Name+")").Scan(&hasRows); err != nil {
		return err
	}
	if hasRows {
		return sqltarget.Refused(a, errors.New("its rows have no value for the new primary key"))
	}
	return nil
}

// runKeepingStamp records where the statements move a table's rows. If the process dies during a move, the table counts
// as replaced and is loaded again.
func (d *dialect) runKeepingStamp(ctx context.Context, conn *sql.Conn, table string, statements []string) error {
	before, _, err := d.storageOf(ctx, conn, table)
	if err != nil {
		return err
	}
	rewrites, err := sqltarget.ReadRewrites(ctx, conn, d)
	if err != nil {
		return err
	}
	rewrite := rewrites[before.table].Next(before.Storage)
	if err := sqltarget.SaveRewrite(ctx, conn, before.table, rewrite); err != nil {
		return err
	}
	failure := sqltarget.ExecAll(ctx, conn, statements)
	if failure == nil {
		rewrite.Changes++
	}
	after, _, err := d.storageOf(ctx, conn, table)
	if err != nil {
		return cmp.Or(failure, err)
	}
	rewrite.After = after.Storage
	return cmp.Or(failure, sqltarget.SaveRewrite(ctx, conn, before.table, rewrite))
}

// lockName fits the 64 characters that a lock's name may have.
func lockName(table string) string {
	sum := sha256.Sum256([]byte(table))
	return fmt.Sprintf("tidings_alter_%x", sum[:16])
}

func alterError(a target.Alteration, err error) error {
	const lockWaitTimeout, deadlock = 1205, 1213
	// A full disk or table, a shutdown, a read-only server, an interrupted statement, and a connection that was ended.
	outages := []uint16{1021, 1114, 1053, 1290, 1836, 1317, 1927, 4031}
	switch code := mysqldb.Code(err); {
	case code == lockWaitTimeout, code == deadlock:
		return fmt.Errorf("altering table %s: %w", a.From.Name, target.ErrBusy)
	case code != 0 && !slices.Contains(outages, code):
		return sqltarget.Refused(a, err)
	}
	return err
}
