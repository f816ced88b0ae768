package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// Revisions are the versions of the site's definitions.
type Revisions struct{ handle }

// Revisions returns the handle for the site's revisions.
func (s Site) Revisions() Revisions { return Revisions{handle: s.handle()} }

// Revision is one version of a site's definitions, with the shapes that its entities had.
type Revision struct {
	Number int  `json:"-"`
	Locked bool `json:"-"` // this machine lacks its key, and has only its outline
	Via    Via  `json:"via,omitzero"`
	config.Definitions
	Entities []source.Entity `json:"shapes,omitempty"`

	// Promoted lists the subscribers that have ended for good. Save keeps them in every later revision.
	Promoted []config.Subscriber `json:"promoted,omitempty"`

	// Retired has the table of each entity that a hub with patterns has lost, so that its name passes to no other. Save keeps it.
	Retired map[string]string `json:"retired,omitempty"`

	// BrokerHashes has the tokens of grants as a private broker checks them, by the hash that the grant has. Save keeps it.
	BrokerHashes map[config.Secret]string `json:"broker_hashes,omitempty"`
}

// ErrConflict says that someone else saved a revision first.
var ErrConflict = errors.New("another revision was applied meanwhile; look at it with tidings export, then apply again")

// LatestNumber returns the number of the latest revision.
func (h Revisions) LatestNumber(ctx context.Context) (int, error) {
	desired, err := Site{Store: h.store, Name: h.site}.DesiredState(ctx)
	return desired.Revision, err
}

// Latest returns the latest revision. With ErrNoKey it returns the outline.
func (h Revisions) Latest(ctx context.Context) (Revision, error) {
	row, err := queryOne[struct {
		Number int
		Body   []byte
	}](ctx, h.pool, `SELECT number, body FROM tidings_store.revision WHERE site = $1 ORDER BY number DESC LIMIT 1`, h.site)
	if err != nil {
		return Revision{}, h.wrap(err)
	}
	rev, err := h.store.decodeRevision(row.Number, row.Body)
	return rev, h.wrap(err)
}

// SaveInput is a revision, and what must change together with it.
type SaveInput struct {
	Revision
	Author  string
	Summary []string        // what it changes, in words
	After   time.Time       // its time is later than this and than the last revision's, whatever the clock says
	Origin  source.Position // where a new hub starts
	Resync  []source.Entity // the entities to be read again

	// LogOrigin is where log capture begins, if this revision begins it. Without one the hub takes its own, and resyncs.
	LogOrigin *source.LogPosition

	// Replaced lists the entities that turn from a table into events, or back. Each is removed and added again.
	Replaced []string
}

// Save makes a revision the latest. Its number must follow the latest one's.
func (h Revisions) Save(ctx context.Context, r SaveInput) error {
	if err := h.carryOver(ctx, &r.Revision); err != nil {
		return err
	}
	text, err := json.Marshal(r.Revision, json.Deterministic(true))
	if err != nil {
		return fmt.Errorf("the definitions must be UTF-8: %w", err)
	}
	return h.wrap(pgx.BeginFunc(ctx, h.pool, func(tx pgx.Tx) error {
		names := subscriberNames(config.Definitions{Subscribers: slices.Concat(r.Subscribers, r.Promoted)})
		saved, err := tx.Exec(ctx, `
			INSERT INTO tidings_store.site AS s (name, uid, revision, subscribers, installation) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (name) DO UPDATE SET revision = $3, subscribers = $4,
				paused = ARRAY(SELECT unnest(s.paused) INTERSECT SELECT unnest($4::text[])) WHERE s.revision = $3 - 1`,
			h.site, NewID(), r.Number, names, h.installation)
		if err != nil {
			return err
		}
		if saved.RowsAffected() == 0 {
			return ErrConflict
		}
		body, err := h.encryptNext(ctx, tx, r.Number, text)
		if err != nil {
			return err
		}
		var b pgx.Batch
		b.Queue(`
			INSERT INTO tidings_store.revision (site, number, author, body, applied_at, summary)
			SELECT $1, $2, $3, $4, greatest(now(), greatest(max(applied_at), $5) + interval '1 microsecond'), coalesce($6::text[], '{}')
			FROM tidings_store.revision WHERE site = $1`, h.site, r.Number, r.Author, body, r.After, r.Summary)
		if r.Hub != nil {
			if err := h.queueHub(&b, r); err != nil {
				return err
			}
		}
		return tx.SendBatch(ctx, &b).Close()
	}))
}

// queueHub creates the hub if it is new, and brings its entities and shapes up to a revision.
func (h Revisions) queueHub(b *pgx.Batch, r SaveInput) error {
	if r.Origin != nil {
		b.Queue(`
			WITH hub AS (INSERT INTO tidings_store.hub (site, epoch) VALUES ($1, $2) RETURNING id)
			INSERT INTO tidings_store.batch (hub, number, id, position, published_at, notified_at)
			SELECT id, 0, $3, $4, now(), now() FROM hub`, h.site, NewID(), NewID(), []byte(r.Origin))
	}
	var names, ids, shapes []string
	for _, e := range r.Entities {
		shape, err := json.Marshal(e.Schema)
		if err != nil {
			return err
		}
		names = append(names, e.Name)
		ids = append(ids, e.Schema.ID)
		shapes = append(shapes, string(shape))
	}
	b.Queue(`SELECT FROM tidings_store.hub WHERE site = $1 FOR NO KEY UPDATE`, h.site)
	kept := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(r.Replaced, name) })
	queueRemovals(b, h.site, kept)
	queueReturns(b, h.site, names)
	b.Queue(`
		INSERT INTO tidings_store.entity (hub, name) SELECT id, unnest($2::text[]) FROM tidings_store.hub WHERE site = $1
		ON CONFLICT (hub, name) DO UPDATE SET retry_at = DEFAULT`, h.site, names)
	b.Queue(`
		INSERT INTO tidings_store.shape SELECT h.id, s.* FROM tidings_store.hub h, unnest($2::text[], $3::text[], $4::text[]) s
		WHERE site = $1 ON CONFLICT DO NOTHING`, h.site, ids, names, shapes)
	queueEvolving(b, h.site, r)
	queueEarly(b, h.site, nil, r.Entities)
	queueCapture(b, h.site, r)
	queueResync(b, h.site, r.Resync)
	return nil
}

// RevisionInfo says who saved a revision, and when.
type RevisionInfo struct {
	Number  int
	At      time.Time
	Author  string
	Summary []string
}

// List returns the revisions before a number, newest first.
func (h Revisions) List(ctx context.Context, before int64, limit int) ([]RevisionInfo, error) {
	all, err := queryAll[RevisionInfo](ctx, h.pool, `
		SELECT number, applied_at, author, summary FROM tidings_store.revision WHERE site = $1 AND number < $2::bigint
		ORDER BY number DESC LIMIT $3`,
		h.site, before, limit)
	return all, h.wrap(err)
}

// Definitions returns the definitions of any revision, or wire.ErrNotFound. With ErrNoKey it returns only their names.
func (h Revisions) Definitions(ctx context.Context, number int64) (config.Definitions, error) {
	rev, err := h.Get(ctx, number)
	return rev.Definitions, err
}

// Stamp distinguishes a revision from those that have the same number in other stores.
type Stamp struct {
	UID       string // the site's
	AppliedAt time.Time
}

// Stamp returns the stamp of one of the site's revisions.
func (h Revisions) Stamp(ctx context.Context, number int) (Stamp, error) {
	stamp, err := queryOne[Stamp](ctx, h.pool, `
		SELECT uid, applied_at FROM tidings_store.site JOIN tidings_store.revision ON site = name
		WHERE name = $1 AND number = $2`, h.site, number)
	return stamp, h.wrap(err)
}
