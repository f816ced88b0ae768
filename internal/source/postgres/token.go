package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// Each position has a random token, which is also a row of table tidings.mark. That is how a restore is detected: a restored
// source lacks the row, and MarkNotified has already deleted the row of the older position that a restored store returns to.

// isCurrent is an SQL condition: the position with lineage $1, token id $2 and token $3 belongs to this database's history.
const isCurrent = `(tidings.lineage() = $1 AND EXISTS (SELECT FROM tidings.mark WHERE id = $2 AND token::text = $3))`

// beginScan begins the transaction that makes a position. Its token must be durable before the store saves the position,
// or a crash could reuse transaction ids that the position counts as seen.
const beginScan = pgdb.BeginSnapshotWrite + "; SET LOCAL lock_timeout = '250ms'" + settings +
	"; SET LOCAL synchronous_commit = on"

// issueToken inserts a new token and sets it in p. It returns the transaction's snapshot, and whether p's old token was current.
func (s *Source) issueToken(ctx context.Context, tx pgx.Tx, p *position) (now xidSnapshot, wasCurrent bool, err error) {
	var owner string
	err = tx.QueryRow(ctx, `INSERT INTO tidings.mark DEFAULT VALUES
		RETURNING pg_current_snapshot()::text, `+isCurrent+`, tidings.lineage(), id, token::text, clock_timestamp(),
			coalesce((SELECT name FROM tidings.hub), '')`,
		p.Lineage, p.TokenID, p.Token).Scan(&now, &wasCurrent, &p.Lineage, &p.TokenID, &p.Token, &p.At, &owner)
	if err != nil {
		return now, false, err
	}
	return now, wasCurrent, s.checkOwner(owner)
}

// checkOwner returns an error unless owner, the hub that the database names, is this one.
func (s *Source) checkOwner(owner string) error {
	switch owner {
	case s.options.Hub:
		return nil
	case "":
		return errors.New("no hub captures this database; run tidings apply")
	}
	return fmt.Errorf("hub %q captures this database already, and there can be only one; "+
		"add the entities to it, or run tidings uninstall with its config", owner)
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
		p.Lineage, p.TokenID, p.Token, batch, string(upTo), s.options.Hub)
	return s.wrapError(s.pool.SendBatch(ctx, &statements).Close())
}
