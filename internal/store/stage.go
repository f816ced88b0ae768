package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// ErrPassed says that a batch is no longer the next one: the log has it, or the store was restored.
var ErrPassed = errors.New("the hub is not at this batch")

// Stage keeps what Scan read for the batch that follows head. The first to stage wins, and is told so.
func (s Site) Stage(ctx context.Context, head Head, id string, body []byte) (won bool, err error) {
	tag, err := s.pool.Exec(ctx, `
		INSERT INTO tidings_store.stage SELECT id, $3, $4 FROM tidings_store.hub WHERE id = $1 AND head = $2 FOR SHARE
		ON CONFLICT DO NOTHING`, head.Hub, head.Batch, id, body)
	return tag.RowsAffected() == 1, s.failed(err)
}

// Staged returns what is staged, or wire.ErrNotFound. The body is left out if its id is the known one.
func (s Site) Staged(ctx context.Context, known string) (id string, body []byte, err error) {
	id, body, err = staged(ctx, s.pool, s.Name, known)
	return id, body, s.failed(err)
}

func staged(ctx context.Context, q querier, site, known string) (id string, body []byte, err error) {
	row, err := one[struct {
		ID   string
		Body []byte
	}](ctx, q, `SELECT id, CASE WHEN id <> $2 THEN body END FROM tidings_store.stage WHERE hub = `+siteHub, site, known)
	return row.ID, row.Body, err
}

// Logging is the transaction that turns the stage into the next batch. It holds the hub's lock.
type Logging struct {
	Head Head

	tx       pgx.Tx
	site     Site
	complete bool
}

// Log runs build, and commits the batch that it returns. It fails with ErrPassed unless number
// follows the head, which fences an attempt that timed out and is still running.
func (s Site) Log(ctx context.Context, number int64, build func(*Logging) (*Outcome, error)) error {
	return s.failed(pgx.BeginTxFunc(ctx, s.pool, writing, func(tx pgx.Tx) error {
		locked, err := tx.Exec(ctx, `SELECT FROM tidings_store.hub WHERE site = $1 AND head = $2 FOR NO KEY UPDATE`, s.Name, number-1)
		if err != nil {
			return err
		}
		if locked.RowsAffected() == 0 {
			return ErrPassed
		}
		l := &Logging{tx: tx, site: s}
		if l.Head, err = one[Head](ctx, tx, headQuery, s.Name); err != nil {
			return err
		}
		outcome, err := build(l)
		if err != nil {
			return err
		}
		return l.write(ctx, outcome)
	}))
}

// Staged is Site.Staged within the transaction. With nothing staged it fails with ErrPassed.
func (l *Logging) Staged(ctx context.Context, known string) (id string, body []byte, err error) {
	id, body, err = staged(ctx, l.tx, l.site.Name, known)
	if errors.Is(err, wire.ErrNotFound) {
		err = ErrPassed
	}
	return id, body, err
}

// Touch notes that the batch touches these scopes, and returns the batch that last did so to each.
func (l *Logging) Touch(ctx context.Context, batchID string, scopes []wire.Scope) (map[wire.Scope]string, error) {
	paths := make([]string, len(scopes))
	for i, scope := range scopes {
		paths[i] = stored(scope)
	}
	rows, err := list[struct{ Scope, BatchID string }](ctx, l.tx, `
		WITH touched AS (
			INSERT INTO tidings_store.tip SELECT $1, unnest($2::text[]), $3, $4
			ON CONFLICT (hub, scope) DO UPDATE SET batch = $3, batch_id = $4
		)
		SELECT scope, batch_id FROM tidings_store.tip WHERE hub = $1 AND scope = ANY ($2)`, l.Head.Hub, paths, l.Head.Batch+1, batchID)
	previous := make(map[wire.Scope]string, len(rows))
	for _, row := range rows {
		previous[loaded(row.Scope)] = row.BatchID
	}
	return previous, err
}
