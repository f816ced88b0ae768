package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Exclusively calls revise while nobody else may install capture or save a revision, so that one cannot undo another's work.
// It returns ErrConflict if the latest revision is no longer the one with this number. A site without one has the number 0.
func (h Revisions) Exclusively(ctx context.Context, latest int, revise func() error) error {
	return h.withLock(ctx, func(tx pgx.Tx) error {
		var number int
		err := tx.QueryRow(ctx, `SELECT coalesce(max(revision), 0) FROM tidings_store.site WHERE name = $1`, h.site).Scan(&number)
		if err != nil {
			return h.wrap(err)
		}
		if number != latest {
			return ErrConflict
		}
		return revise()
	})
}

// ExclusivelyAtAny is Exclusively whichever revision is the latest. It locks no table, so remove may drop the store.
func (h Revisions) ExclusivelyAtAny(ctx context.Context, remove func() error) error {
	return h.withLock(ctx, func(pgx.Tx) error { return remove() })
}

func (h Revisions) withLock(ctx context.Context, use func(pgx.Tx) error) error {
	// The connection leaves the pool, which use needs, as do other sites while use waits for a source.
	pooled, err := h.pool.Acquire(ctx)
	if err != nil {
		return h.wrap(err)
	}
	conn := pooled.Hijack()
	defer func() { _ = conn.Close(context.WithoutCancel(ctx)) }()
	tx, err := conn.BeginTx(ctx, writeTx)
	if err != nil {
		return h.wrap(err)
	}
	defer func() { _ = tx.Rollback(context.WithoutCancel(ctx)) }() // it only holds the lock
	// The timeout frees the lock of a frozen process, and outlasts an installation that waits for a table.
	if _, err := tx.Exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = '5min'`); err != nil {
		return h.wrap(err)
	}
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended('tidings revise ' || $1::text, 0))`, h.site); err != nil {
		return h.wrap(err)
	}
	return use(tx)
}
