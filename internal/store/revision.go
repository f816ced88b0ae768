package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// Revision is one version of a site's definitions, with the shapes that its entities had.
type Revision struct {
	Number int  `json:"-"`
	Locked bool `json:"-"` // this machine lacks its key, and has only its outline
	config.Definitions
	Entities []source.Entity `json:"shapes,omitempty"`
}

// ErrConflict says that someone else saved a revision first.
var ErrConflict = errors.New("another revision was applied meanwhile; look at it with tidings export, then apply again")

// LatestNumber returns the number of the latest revision.
func (s Revisions) LatestNumber(ctx context.Context) (int, error) {
	orders, err := Site(s).DesiredState(ctx)
	return orders.Revision, err
}

// Latest returns the latest revision. With ErrNoKey it returns the outline.
func (s Revisions) Latest(ctx context.Context) (Revision, error) {
	row, err := one[struct {
		Number int
		Body   []byte
	}](ctx, s.pool, `SELECT number, body FROM tidings_store.revision WHERE site = $1 ORDER BY number DESC LIMIT 1`, s.Name)
	if err != nil {
		return Revision{}, s.failed(err)
	}
	rev, err := s.decodeRevision(row.Number, row.Body)
	return rev, s.failed(err)
}

// SaveInput is a revision, and what must change together with it.
type SaveInput struct {
	Revision
	Author  string
	After   time.Time       // its time is later than this and than the last revision's, whatever the clock says
	Origin  source.Position // where a new hub starts
	Resync  []source.Entity // the entities to be read again
	Rekeyed []string        // those among them whose records are void, as their key is another
}

// Save makes a revision the latest. Its number must follow the latest one's.
func (s Revisions) Save(ctx context.Context, r SaveInput) error {
	text, err := json.Marshal(r.Revision, json.Deterministic(true))
	if err != nil {
		return fmt.Errorf("the definitions must be UTF-8: %w", err)
	}
	return s.failed(pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		names := subscriberNames(r.Definitions)
		saved, err := tx.Exec(ctx, `
			INSERT INTO tidings_store.site AS s VALUES ($1, $2, $3, $4)
			ON CONFLICT (name) DO UPDATE SET revision = $3, subscribers = $4,
				paused = ARRAY(SELECT unnest(s.paused) INTERSECT SELECT unnest($4::text[])) WHERE s.revision = $3 - 1`,
			s.Name, NewID(), r.Number, names)
		if err != nil {
			return err
		}
		if saved.RowsAffected() == 0 {
			return ErrConflict
		}
		body, err := Site(s).encryptNext(ctx, tx, r.Number, text)
		if err != nil {
			return err
		}
		var b pgx.Batch
		b.Queue(`
			INSERT INTO tidings_store.revision (site, number, author, body, applied_at)
			SELECT $1, $2, $3, $4, greatest(now(), greatest(max(applied_at), $5) + interval '1 microsecond')
			FROM tidings_store.revision WHERE site = $1`, s.Name, r.Number, r.Author, body, r.After)
		if r.Hub != nil {
			if err := Site(s).queueHub(&b, r); err != nil {
				return err
			}
		}
		return tx.SendBatch(ctx, &b).Close()
	}))
}

func (s Site) queueHub(b *pgx.Batch, r SaveInput) error {
	if r.Origin != nil {
		b.Queue(`
			WITH hub AS (INSERT INTO tidings_store.hub (site, epoch) VALUES ($1, $2) RETURNING id)
			INSERT INTO tidings_store.batch (hub, number, id, position, published_at, notified_at)
			SELECT id, 0, $3, $4, now(), now() FROM hub`, s.Name, NewID(), NewID(), []byte(r.Origin))
	}
	var names, ids, shapes []string
	for _, e := range r.Entities {
		shape, err := json.Marshal(e.Schema)
		if err != nil {
			return err
		}
		names, ids, shapes = append(names, e.Name), append(ids, e.Schema.ID), append(shapes, string(shape))
	}
	b.Queue(`SELECT FROM tidings_store.hub WHERE site = $1 FOR NO KEY UPDATE`, s.Name)
	dropEntitiesBut(b, s.Name, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(r.Rekeyed, name) }))
	// An entity that returns has lost its records without tombstones, so consumers must reload and sweep.
	b.Queue(`
		UPDATE tidings_store.hub h SET epoch = $3, log_from = head, horizon = head WHERE site = $1 AND EXISTS (
			SELECT entity FROM tidings_store.shape WHERE hub = h.id AND entity = ANY ($2)
			EXCEPT SELECT name FROM tidings_store.entity WHERE hub = h.id)`, s.Name, names, NewID())
	b.Queue(`
		INSERT INTO tidings_store.entity (hub, name) SELECT id, unnest($2::text[]) FROM tidings_store.hub WHERE site = $1
		ON CONFLICT (hub, name) DO UPDATE SET retry_at = DEFAULT`, s.Name, names)
	b.Queue(`
		INSERT INTO tidings_store.shape SELECT h.id, s.* FROM tidings_store.hub h, unnest($2::text[], $3::text[], $4::text[]) s
		WHERE site = $1 ON CONFLICT DO NOTHING`, s.Name, ids, names, shapes)
	s.queueEarly(b, nil, r.Entities)
	s.queueResync(b, r.Resync)
	return nil
}

// Schema returns a shape that one of the hub's entities has or had.
func (s Entities) Schema(ctx context.Context, id string) (wire.Schema, error) {
	var shape wire.Schema
	row, err := one[struct{ Body []byte }](ctx, s.pool,
		`SELECT body FROM tidings_store.shape WHERE hub = `+siteHub+` AND id = $2`, s.Name, id)
	if err == nil {
		err = json.Unmarshal(row.Body, &shape)
	}
	return shape, s.failed(err)
}
