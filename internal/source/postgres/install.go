package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
)

// While DDL waits for a lock, the application's writes queue behind it. So it soon gives up, pauses to let them through,
// and tries again until ddlRetryTimeout has passed.
const (
	ddlLockTimeout  = "SET LOCAL lock_timeout = '100ms'"
	ddlPause        = 400 * time.Millisecond
	ddlRetryTimeout = 2 * time.Minute
)

// Install implements source.Installer.
func (s *Source) Install(ctx context.Context, entities []source.Entity) error {
	steps, err := s.steps(ctx, entities)
	if err != nil {
		return s.wrapError(err)
	}
	return s.wrapError(s.runSteps(ctx, steps, ddlRetryTimeout))
}

// InstallBeside implements source.Switcher.
func (s *Source) InstallBeside(ctx context.Context, entities []source.Entity) error {
	steps, _, err := s.stepsByKind(ctx, entities)
	if err != nil {
		return s.wrapError(err)
	}
	return s.wrapError(s.runSteps(ctx, steps, ddlRetryTimeout))
}

// runSteps runs the steps of an installation, and retries each for a while if its table is locked.
func (s *Source) runSteps(ctx context.Context, steps []step, timeout time.Duration) error {
	for _, st := range steps {
		err := s.runStep(ctx, st, timeout, func(tx pgx.Tx) error { // another hub may have come first
			var owner string
			if err := tx.QueryRow(ctx, `SELECT name FROM tidings.hub`).Scan(&owner); err != nil {
				return err
			}
			return s.checkOwner(owner)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Uninstall implements source.Installer.
func (s *Source) Uninstall(ctx context.Context) error {
	in, err := s.inspect(ctx)
	if err != nil {
		return s.wrapError(err)
	}
	var steps []step
	err = s.transact(ctx, beginRead, func(tx pgx.Tx) error {
		c, err := readLogCatalog(ctx, tx, nil)
		steps = c.removalSteps() // a slot outlasts a schema that was dropped by hand
		return err
	})
	if err != nil {
		return s.wrapError(err)
	}
	// Without CASCADE, whatever the user has built on these stays and is named in the error.
	dropSchema := step{statements: []string{
		"DROP FUNCTION IF EXISTS tidings.emit, tidings.lineage, tidings.changes, tidings.accepts, tidings.partitions",
		"DROP TABLE IF EXISTS tidings.change, tidings.change_archive, tidings.hub, tidings.mark",
		"DROP SEQUENCE IF EXISTS tidings.change_number",
		"DO $$ BEGIN DROP SCHEMA IF EXISTS tidings; " +
			"EXCEPTION WHEN dependent_objects_still_exist THEN COMMENT ON SCHEMA tidings IS NULL; END $$",
	}}
	if in.version != "" {
		steps = slices.Concat(steps, in.dropSteps(nil), []step{dropSchema})
	}
	for _, st := range steps {
		err := s.runStep(ctx, st, ddlRetryTimeout, func(pgx.Tx) error { return nil })
		switch {
		case pgdb.Code(err) == insufficientPrivilege:
			return fmt.Errorf("source %s: %w; run tidings uninstall with the URL of the role that installed capture", s.options.URL, err)
		case err != nil:
			return s.wrapError(err)
		}
	}
	return nil
}

// runStep runs a step in one transaction, which commits only if confirm returns nil. It retries while a table is locked.
func (s *Source) runStep(ctx context.Context, st step, timeout time.Duration, confirm func(pgx.Tx) error) error {
	// The advisory lock serializes installations. The table lock blocks no writer, and the timeout is long enough for
	// the server to cancel an autovacuum that has the table.
	script := "SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_xact_lock(hashtext('tidings capture'));\n"
	if st.table != "" {
		script += "LOCK TABLE " + st.table + " IN SHARE UPDATE EXCLUSIVE MODE;\n"
	}
	script += ddlLockTimeout + ";\n" + strings.Join(st.statements, ";\n")
	deadline := time.Now().Add(timeout)
	for {
		err := s.transact(ctx, beginWrite, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, script); err != nil {
				return err
			}
			return confirm(tx)
		})
		if pgdb.Code(err) == objectInUse && time.Now().Before(deadline) { // a reader has taken the slot again
			continue
		}
		if !isLocked(err) {
			return err
		}
		ctxErr := sleep.For(ctx, ddlPause)
		if ctxErr != nil || time.Now().After(deadline) {
			return fmt.Errorf("an open transaction keeps table %s locked; find it in pg_stat_activity, or try again later: %w",
				cmp.Or(st.table, "tidings.change"), cmp.Or(ctxErr, err))
		}
	}
}
