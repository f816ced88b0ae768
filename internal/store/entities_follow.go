package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/source"
)

// Unfollowed is an entity that evolves, and whose tables the hub has not followed to their present stamp.
type Unfollowed struct {
	Name     string
	Digest   string // of the stamp
	Fault    string // of the stamp
	Obstacle string // why the hub could not follow this stamp; empty if it has not tried
}

// Unfollowed lists the entities that have yet to follow their tables, or could not.
func (h Entities) Unfollowed(ctx context.Context) ([]Unfollowed, error) {
	list, err := queryAll[Unfollowed](ctx, h.pool, `
		SELECT e.name, s.digest, s.fault, CASE WHEN s.followed = s.digest THEN s.obstacle ELSE '' END
		FROM tidings_store.entity e JOIN tidings_store.stamp s ON s.entity = e.id
		WHERE e.hub = `+siteHub+` AND e.evolves AND (s.followed <> s.digest OR s.obstacle <> '') ORDER BY e.id`, h.site)
	return list, h.wrap(err)
}

// SetFollowed records that the hub has followed these stamps, or has met their obstacles, as of a revision.
// It does nothing if there is a later revision.
func (h Entities) SetFollowed(ctx context.Context, revision int, list []Unfollowed) error {
	return h.wrap(pgx.BeginTxFunc(ctx, h.pool, writeTx, func(tx pgx.Tx) error {
		var b pgx.Batch
		b.Queue(`SELECT FROM tidings_store.hub WHERE site = $1 FOR NO KEY UPDATE`, h.site)
		b.Queue(`
			UPDATE tidings_store.stamp s SET followed = n.digest, obstacle = n.obstacle
			FROM tidings_store.entity e, unnest($3::text[], $4::text[], $5::text[]) n (name, digest, obstacle)
			WHERE e.hub = `+siteHub+` AND e.name = n.name AND s.entity = e.id AND s.digest = n.digest
				AND (SELECT revision FROM tidings_store.site WHERE name = $1) = $2`,
			h.site, revision,
			column(list, func(u Unfollowed) string { return u.Name }),
			column(list, func(u Unfollowed) string { return u.Digest }),
			column(list, func(u Unfollowed) string { return u.Obstacle }))
		b.Queue(`UPDATE tidings_store.entity SET retry_at = DEFAULT WHERE hub = `+siteHub+` AND name = ANY ($2) AND broken = ''`,
			h.site, column(list, func(u Unfollowed) string { return u.Name }))
		return tx.SendBatch(ctx, &b).Close()
	}))
}

// queueAwaitFollowing suspends an entity that evolves until the hub has followed its new stamp, or for some seconds at most.
// The stamp's resync then starts under the new shape, and one migration reads the table once.
func queueAwaitFollowing(b *pgx.Batch, entity int32) {
	b.Queue(`UPDATE tidings_store.entity SET retry_at = now() + interval '10 s' WHERE id = $1 AND evolves AND broken = ''`, entity)
}

// queueEvolving records which entities evolve. Those that a revision changes are described again, and what stalled
// their earlier shapes is forgotten.
func queueEvolving(b *pgx.Batch, site string, r SaveInput) {
	evolving := []string{}
	for _, e := range r.Entities {
		if e.Evolve {
			evolving = append(evolving, e.Name)
		}
	}
	changed := column(r.Resync, func(e source.Entity) string { return e.Name })
	b.Queue(`UPDATE tidings_store.entity SET evolves = NOT evolves WHERE hub = `+siteHub+` AND evolves <> (name = ANY ($2))`,
		site, evolving)
	b.Queue(`
		WITH e AS (UPDATE tidings_store.entity SET broken = '' WHERE hub = `+siteHub+` AND evolves AND name = ANY ($2) RETURNING id)
		UPDATE tidings_store.stamp SET followed = '', obstacle = '' WHERE entity IN (SELECT id FROM e)`, site, changed)
}
