package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// isCurrent is true of a position's lineage, mark and token if it is part of this database's
// history. A restored source lacks the mark, and MarkNotified has deleted that of a restored store.
const isCurrent = `(tidings.lineage() = $1 AND EXISTS (SELECT FROM tidings.mark WHERE id = $2 AND token::text = $3))`

// marking begins the transaction that makes a position. Its mark must be durable before the store
// holds the position, or a crash could reuse transaction ids that the position counts as seen.
const marking = pgdb.BeginSnapshotWrite + "; SET LOCAL lock_timeout = '250ms'" + settings +
	"; SET LOCAL synchronous_commit = on"

// mark ties p to the transaction, and returns its snapshot and whether p was current before.
func (s *Source) mark(ctx context.Context, tx pgx.Tx, p *position) (now xacts, wasCurrent bool, err error) {
	var owner string
	err = tx.QueryRow(ctx, `INSERT INTO tidings.mark DEFAULT VALUES
		RETURNING pg_current_snapshot()::text, `+isCurrent+`, tidings.lineage(), id, token::text, clock_timestamp(),
			coalesce((SELECT name FROM tidings.hub), '')`,
		p.Lineage, p.Mark, p.Token).Scan(&now, &wasCurrent, &p.Lineage, &p.Mark, &p.Token, &p.At, &owner)
	if err != nil {
		return now, false, err
	}
	return now, wasCurrent, s.owns(owner)
}

func (s *Source) owns(owner string) error {
	switch owner {
	case s.options.Hub:
		return nil
	case "":
		return errors.New("no hub captures this database; run tidings apply")
	}
	return fmt.Errorf("hub %q captures this database already, and there can be only one; add the entities to it, or run tidings uninstall with its config", owner)
}

// MarkNotified implements source.Source.
func (s *Source) MarkNotified(ctx context.Context, batch int64, upTo source.Position) error {
	p, err := decodePosition(upTo)
	if err != nil {
		return nil //nolint:nilerr // it is from before a rewind
	}
	var statements pgx.Batch
	// The lock comes first, so that the next statement sees what a later batch has deleted.
	statements.Queue(`SELECT FROM tidings.hub FOR UPDATE`)
	statements.Queue(`
		WITH moved AS (UPDATE tidings.hub SET batch = $4, notified = $5::text::json WHERE name = $6 AND `+isCurrent+` RETURNING 1)
		DELETE FROM tidings.mark WHERE id < $2 AND EXISTS (SELECT FROM moved)`,
		p.Lineage, p.Mark, p.Token, batch, string(upTo), s.options.Hub)
	return s.failed(s.pool.SendBatch(ctx, &statements).Close())
}
