package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/sleep"
)

// A statement that waits for its table's lock holds up the application's writes, and can deadlock with a transaction that has
// read the table and goes on to write it. So on MariaDB it first tries many times without waiting. An attempt that has waited
// in vain is followed by a pause, which lets the writes through.
const (
	noWaitAttempts = 200
	noWaitPause    = 10 * time.Millisecond
	lockAttempts   = 30
	lockPause      = time.Second
)

// alter plans and runs statements under a named lock, so that only one process changes capture at a time.
func (s *Source) alter(ctx context.Context, attempts int, plan func() ([]string, error)) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	// Ending the session, rather than returning it to the pool, releases the lock whatever happens.
	defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }()
	var locked sql.NullBool
	if err := conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, 120)", s.prefix("")+"install").Scan(&locked); err != nil {
		return err
	}
	if !locked.Bool {
		return errors.New("another tidings apply is changing this database; try again when it has finished")
	}
	statements, err := plan()
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if err := execWithRetry(ctx, conn, statement, attempts); err != nil {
			head, _, _ := strings.Cut(statement, "\n")
			return fmt.Errorf("%s: %w%s", strings.TrimRight(head, " ("), err, remedy(err))
		}
	}
	return nil
}

// execWithRetry runs a statement, and retries while its table is locked.
func execWithRetry(ctx context.Context, conn *sql.Conn, statement string, attempts int) error {
	var mariaDB bool
	if err := conn.QueryRowContext(ctx, "SELECT VERSION() LIKE '%MariaDB%'").Scan(&mariaDB); err != nil {
		return err
	}
	if mariaDB && statement != sessionSettings {
		if err := execWithoutWaiting(ctx, conn, statement); !isLocked(err) {
			return err
		}
	}
	return execWhileLocked(ctx, conn, statement, attempts, lockPause)
}

func execWithoutWaiting(ctx context.Context, conn *sql.Conn, statement string) error {
	if _, err := conn.ExecContext(ctx, "SET lock_wait_timeout = 0"); err != nil {
		return err
	}
	execErr := execWhileLocked(ctx, conn, statement, noWaitAttempts, noWaitPause)
	if _, err := conn.ExecContext(ctx, "SET lock_wait_timeout = 1"); err != nil {
		return err
	}
	return execErr
}

func execWhileLocked(ctx context.Context, conn *sql.Conn, statement string, attempts int, pause time.Duration) error {
	for attempt := 1; ; attempt++ {
		_, err := conn.ExecContext(ctx, statement)
		if !isLocked(err) || attempt == attempts {
			return err
		}
		if ctxErr := sleep.For(ctx, pause); ctxErr != nil {
			return errors.Join(ctxErr, err)
		}
	}
}

func isLocked(err error) bool {
	return mysqldb.Code(err) == errLockWait || mysqldb.Code(err) == errDeadlock
}

func remedy(err error) string {
	switch mysqldb.Code(err) {
	case errLockWait:
		return "; a long transaction is using the table, so end it or try again later"
	case errNeedsSuper:
		return "; run SET GLOBAL log_bin_trust_function_creators = 1, or have an administrator run the script that tidings plan prints"
	case errDatabaseDenied, errTableDenied, errRoutineDenied, errNeedsPrivilege:
		return "; grant that privilege, or have an administrator run the script that tidings plan prints"
	}
	return ""
}
