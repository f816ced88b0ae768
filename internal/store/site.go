package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/sleep"
)

// Site is at most one hub, with its subscribers. Its name is its hub's, or else its first subscriber's.
// Its data is reached through a handle for each subject, such as Log or Revisions.
type Site struct {
	*Store
	Name         string
	UID          string
	Installation string // default: its name
}

// handle is embedded in the handle of each subject. Handles are cheap to make, and safe for concurrent use.
type handle struct {
	store *Store
	pool  *pgdb.DB
	site  string // the site's name

	installation string
}

func (s Site) handle() handle {
	return handle{store: s.Store, pool: s.pool, site: s.Name, installation: cmp.Or(s.Installation, s.Name)}
}

func (h handle) wrap(err error) error { return h.store.wrap(err) }

// FindSite returns the site of a file's definitions, or ErrNotApplied and the name it would get.
// A file without a hub belongs to the site without one that has any of its subscribers.
//
// Like Sites and Revisions.Latest, it also reads a store of an earlier release, since an upgrade is planned
// before it is migrated.
func (s *Store) FindSite(ctx context.Context, defs config.Definitions) (Site, error) {
	site := Site{Store: s, Name: siteName(defs)}
	if err := s.CheckFormat(ctx); err != nil && !errors.Is(err, ErrTooOld) {
		return site, err
	}
	found, err := queryOne[siteRow](ctx, s.pool, `
		SELECT `+siteColumns+` FROM tidings_store.site s
		WHERE CASE WHEN $1 THEN name = $2
		           ELSE subscribers && $3 AND NOT EXISTS (SELECT FROM tidings_store.hub WHERE site = s.name) END
		ORDER BY name`, defs.Hub != nil, site.Name, subscriberNames(defs))
	if errors.Is(err, wire.ErrNotFound) {
		return site, s.wrap(ErrNotApplied)
	}
	return s.siteOf(found), s.wrap(err)
}

// siteName returns the name that a new site gets.
func siteName(defs config.Definitions) string {
	if defs.Hub != nil {
		return defs.Hub.Name
	}
	return "subscriber " + defs.Subscribers[0].Name
}

// Sites returns every site in the store.
func (s *Store) Sites(ctx context.Context) ([]Site, error) {
	found, err := queryAll[siteRow](ctx, s.pool, `SELECT `+siteColumns+` FROM tidings_store.site s ORDER BY name`)
	return column(found, s.siteOf), s.wrap(err)
}

func subscriberNames(defs config.Definitions) []string {
	names := make([]string, len(defs.Subscribers))
	for i, s := range defs.Subscribers {
		names[i] = s.Name
	}
	return names
}

// Remove deletes all that the site keeps in the store. An installation's accounts and audit trail go with its last site, and the
// store itself with its last installation.
func (s Site) Remove(ctx context.Context) error { return s.remove(ctx, false) }

// RemoveKeepingInstallation is Remove for an installation that goes on, even if it has no other site.
func (s Site) RemoveKeepingInstallation(ctx context.Context) error { return s.remove(ctx, true) }

// A running process takes the same locks in another order. So remove gives up a lock's wait before the server would
// look for a deadlock, and starts again.
func (s Site) remove(ctx context.Context, keepInstallation bool) error {
	deadline := time.Now().Add(removeTimeout)
	for {
		err := s.tryRemove(ctx, keepInstallation)
		if code := pgdb.Code(err); code != lockNotAvailable && code != deadlockDetected {
			return s.wrap(err)
		}
		if time.Now().After(deadline) {
			return s.wrap(fmt.Errorf("a transaction keeps the store locked; stop tidings run, and try again: %w", err))
		}
		if err := sleep.For(ctx, removePause); err != nil {
			return err
		}
	}
}

const (
	removeTimeout = 2 * time.Minute
	removePause   = 100 * time.Millisecond

	lockNotAvailable = "55P03"
	deadlockDetected = "40P01"
)

func (s Site) tryRemove(ctx context.Context, keepInstallation bool) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		others, err := queryOne[struct{ Exist bool }](ctx, tx, `
			SELECT $3 OR EXISTS (SELECT FROM tidings_store.site WHERE name <> $1)
				OR EXISTS (SELECT FROM tidings_store.account WHERE installation <> $2)
			FROM pg_advisory_xact_lock(hashtext('tidings_store'))`, s.Name, s.Parent().Name, keepInstallation)
		if err != nil {
			return err
		}
		// Only a wait as long as deadlock_timeout cancels an autovacuum, and this lock blocks no process.
		if !others.Exist {
			if _, err := tx.Exec(ctx, lockAgainstVacuum); err != nil {
				return err
			}
		}
		if _, err := tx.Exec(ctx, `SET LOCAL lock_timeout = '300ms'`); err != nil {
			return err
		}
		if !others.Exist {
			_, err := tx.Exec(ctx, `DROP SCHEMA tidings_store CASCADE`)
			return err
		}
		var b pgx.Batch
		b.Queue(`SELECT FROM tidings_store.hub WHERE site = $1 FOR UPDATE`, s.Name)
		for _, table := range []string{"large", "record"} {
			b.Queue(fmt.Sprintf(`DELETE FROM tidings_store.%s WHERE entity IN (%s)`, table, allEntityIDs), s.Name)
		}
		for _, table := range []string{"message", "tip"} {
			b.Queue(fmt.Sprintf(`DELETE FROM tidings_store.%s WHERE hub = %s`, table, siteHub), s.Name)
		}
		b.Queue(`DELETE FROM tidings_store.site WHERE name = $1`, s.Name)
		b.Queue(revokeSite, s.Name)
		if !keepInstallation {
			forgetInstallation(&b, s.Parent().Name)
		}
		return tx.SendBatch(ctx, &b).Close()
	})
}

// revokeSite keeps a later site of the same name from the accounts that were limited to this one.
const revokeSite = `UPDATE tidings_store.account SET tasks = array_remove(tasks, $1) WHERE $1 = ANY (tasks)`

const lockAgainstVacuum = `DO $$ BEGIN EXECUTE (
	SELECT 'LOCK TABLE ' || string_agg(oid::regclass::text, ', ') || ' IN SHARE UPDATE EXCLUSIVE MODE'
	FROM pg_class WHERE relnamespace = 'tidings_store'::regnamespace AND relkind = 'r'); END $$`

// siteHub is the id of the hub of the site named by $1.
const siteHub = `(SELECT id FROM tidings_store.hub WHERE site = $1)`

// DesiredState is what running processes follow.
type DesiredState struct {
	Revision int
	Paused   []string // subscribers
}

// DesiredState returns the latest revision's number, and who is paused.
func (s Site) DesiredState(ctx context.Context) (DesiredState, error) {
	desired, err := queryOne[DesiredState](ctx, s.pool, `SELECT revision, paused FROM tidings_store.site WHERE name = $1`, s.Name)
	if errors.Is(err, wire.ErrNotFound) {
		err = ErrNotApplied
	}
	return desired, s.wrap(err)
}

// PauseSubscriber pauses or resumes a subscriber.
func (s Site) PauseSubscriber(ctx context.Context, name string, paused bool) error {
	_, err := s.pool.Exec(ctx, `
		UPDATE tidings_store.site SET paused = array_remove(paused, $2) || CASE WHEN $3 THEN ARRAY[$2] END WHERE name = $1`,
		s.Name, name, paused)
	return s.wrap(err)
}
