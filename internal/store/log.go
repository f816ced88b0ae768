package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// ErrPassed says that a batch is no longer the next one: the log has it, or the store was restored.
var ErrPassed = errors.New("the hub is not at this batch")

// BatchTx is the transaction that makes the next batch. It holds the hub's lock.
type BatchTx struct {
	Head Head

	tx       pgx.Tx
	site     Site
	complete bool
}

// Append runs build, and commits the batch that it returns. It fails with ErrPassed unless the head is
// still the batch after which it was read, which lets one attempt win and fences those that timed out.
func (s Log) Append(ctx context.Context, after Head, build func(*BatchTx) (*Outcome, error)) error {
	return s.failed(pgx.BeginTxFunc(ctx, s.pool, writing, func(tx pgx.Tx) error {
		locked, err := tx.Exec(ctx, `SELECT FROM tidings_store.hub WHERE site = $1 AND head = $2 FOR NO KEY UPDATE`, s.Name, after.Batch)
		if err != nil {
			return err
		}
		if locked.RowsAffected() == 0 {
			return ErrPassed
		}
		l := &BatchTx{tx: tx, site: Site(s)}
		if l.Head, err = one[Head](ctx, tx, headQuery, s.Name); err != nil {
			return err
		}
		if l.Head.BatchID != after.BatchID || l.Head.Life != after.Life {
			return errors.New("it was restarted or restored during the batch, which will be read again")
		}
		outcome, err := build(l)
		if err != nil {
			return err
		}
		return l.write(ctx, outcome)
	}))
}

// Touch notes that the batch touches these scopes, and returns the batch that last did so to each.
func (l *BatchTx) Touch(ctx context.Context, batchID string, scopes []wire.Scope) (map[wire.Scope]string, error) {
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
