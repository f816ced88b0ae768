package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// Site is what one config file defines, under a name: its hub's, or else its first subscriber's.
type Site struct {
	*Store
	Name string
	UID  string
}

// FindSite returns the site of a file's definitions, or ErrNotApplied and the name it would get.
// A file without a hub belongs to the site without one that has any of its subscribers.
//
// Like Sites and Revision, it reads a store of any earlier format too, since an upgrade is planned
// before it is migrated.
func (s *Store) FindSite(ctx context.Context, defs config.Definitions) (Site, error) {
	site := Site{Store: s}
	if defs.Hub != nil {
		site.Name = defs.Hub.Name
	} else {
		site.Name = "subscriber " + defs.Subscribers[0].Name
	}
	if err := s.CheckFormat(ctx); err != nil && !errors.Is(err, ErrTooOld) {
		return site, err
	}
	found, err := one[struct{ Name, UID string }](ctx, s.pool, `
		SELECT name, uid FROM tidings_store.site s
		WHERE CASE WHEN $1 THEN name = $2
		           ELSE subscribers && $3 AND NOT EXISTS (SELECT FROM tidings_store.hub WHERE site = s.name) END
		ORDER BY name`, defs.Hub != nil, site.Name, subscriberNames(defs))
	if errors.Is(err, wire.ErrNotFound) {
		return site, s.failed(ErrNotApplied)
	}
	site.Name, site.UID = found.Name, found.UID
	return site, s.failed(err)
}

// Sites returns every site in the store.
func (s *Store) Sites(ctx context.Context) ([]Site, error) {
	found, err := list[struct{ Name, UID string }](ctx, s.pool, `SELECT name, uid FROM tidings_store.site ORDER BY name`)
	sites := make([]Site, len(found))
	for i, site := range found {
		sites[i] = Site{s, site.Name, site.UID}
	}
	return sites, s.failed(err)
}

func subscriberNames(defs config.Definitions) []string {
	names := make([]string, len(defs.Subscribers))
	for i, s := range defs.Subscribers {
		names[i] = s.Name
	}
	return names
}

// Remove deletes all that the site keeps in the store, and the store itself with its last site.
func (s Site) Remove(ctx context.Context) error {
	return s.failed(pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		others, err := one[struct{ Exist bool }](ctx, tx, `
			SELECT EXISTS (SELECT FROM tidings_store.site WHERE name <> $1)
			FROM pg_advisory_xact_lock(hashtext('tidings_store'))`, s.Name)
		if err != nil {
			return err
		}
		if !others.Exist {
			_, err := tx.Exec(ctx, `DROP SCHEMA tidings_store CASCADE`)
			return err
		}
		var b pgx.Batch
		b.Queue(`SELECT FROM tidings_store.hub WHERE site = $1 FOR UPDATE`, s.Name)
		dropEntitiesBut(&b, s.Name, []string{})
		for _, table := range []string{"message", "tip"} {
			b.Queue(fmt.Sprintf(`DELETE FROM tidings_store.%s WHERE hub = %s`, table, siteHub), s.Name)
		}
		b.Queue(`DELETE FROM tidings_store.site WHERE name = $1`, s.Name)
		return tx.SendBatch(ctx, &b).Close()
	}))
}

// dropEntitiesBut deletes a site's other entities with their records.
func dropEntitiesBut(b *pgx.Batch, site string, keep []string) {
	b.Queue(`
		WITH gone AS (
			DELETE FROM tidings_store.entity
			WHERE hub = (SELECT id FROM tidings_store.hub WHERE site = $1) AND name <> ALL ($2) RETURNING id
		), large AS (DELETE FROM tidings_store.large WHERE entity IN (TABLE gone))
		DELETE FROM tidings_store.record WHERE entity IN (TABLE gone)`, site, keep)
}
