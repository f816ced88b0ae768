package postgres

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// DDL keeps writers waiting while it waits for a lock itself. So it soon gives up, lets them pass,
// and tries again until its patience ends.
const (
	ddlTimeout  = "SET LOCAL lock_timeout = '100ms'"
	ddlPause    = 400 * time.Millisecond
	ddlPatience = 2 * time.Minute
)

// Install implements source.Installer.
func (s *Source) Install(ctx context.Context, entities []source.Entity) error {
	steps, err := s.steps(ctx, entities)
	if err != nil {
		return s.failed(err)
	}
	for _, st := range steps {
		err := s.perform(ctx, st, func(tx pgx.Tx) error { // another hub may have come first
			var owner string
			if err := tx.QueryRow(ctx, `SELECT name FROM tidings.hub`).Scan(&owner); err != nil {
				return err
			}
			return s.owns(owner)
		})
		if err != nil {
			return s.failed(err)
		}
	}
	return nil
}

// Uninstall implements source.Installer.
func (s *Source) Uninstall(ctx context.Context) error {
	in, err := s.inspect(ctx)
	if err != nil || in.version == "" {
		return s.failed(err)
	}
	// Without CASCADE, whatever the user has built on these stays and is named in the error.
	for _, st := range append(in.dropSteps(nil), step{statements: []string{
		"DROP FUNCTION IF EXISTS tidings.emit, tidings.lineage, tidings.changes, tidings.accepts, tidings.partitions",
		"DROP TABLE IF EXISTS tidings.change, tidings.change_archive, tidings.hub, tidings.mark",
		"DROP SEQUENCE IF EXISTS tidings.change_number",
		"DO $$ BEGIN DROP SCHEMA IF EXISTS tidings; EXCEPTION WHEN dependent_objects_still_exist THEN COMMENT ON SCHEMA tidings IS NULL; END $$",
	}}) {
		switch err := s.perform(ctx, st, func(pgx.Tx) error { return nil }); {
		case pgdb.Code(err) == insufficientPrivilege:
			return fmt.Errorf("source %s: %w; run tidings uninstall with the URL of the role that installed capture", s.options.URL, err)
		case err != nil:
			return s.failed(err)
		}
	}
	return nil
}

// perform commits a step if confirm agrees.
func (s *Source) perform(ctx context.Context, st step, confirm func(pgx.Tx) error) error {
	// The first lock makes installations take turns. The second holds up no writer, and is waited
	// for long enough that autovacuum gives way.
	script := "SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_xact_lock(hashtext('tidings capture'));\n"
	if st.table != "" {
		script += "LOCK TABLE " + st.table + " IN SHARE UPDATE EXCLUSIVE MODE;\n"
	}
	script += ddlTimeout + ";\n" + strings.Join(st.statements, ";\n")
	for end := time.Now().Add(ddlPatience); ; {
		err := s.transact(ctx, writing, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, script); err != nil {
				return err
			}
			return confirm(tx)
		})
		if !isLocked(err) {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(ddlPause):
		}
		if ctx.Err() != nil || time.Now().After(end) {
			return fmt.Errorf("an open transaction keeps table %s locked; find it in pg_stat_activity, or try again later: %w",
				cmp.Or(st.table, "tidings.change"), cmp.Or(ctx.Err(), err))
		}
	}
}
