package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/pgdb"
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
		RETURNING pg_current_snapshot()::text, `+isCurrent+`, tidings.lineage(), id, token::text, coalesce((SELECT name FROM tidings.hub), '')`,
		p.Lineage, p.Mark, p.Token).Scan(&now, &wasCurrent, &p.Lineage, &p.Mark, &p.Token, &owner)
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

// unsent is true of the events that a position has not passed. No resync would bring them back.
const unsent = `(content -> 'data' IS NOT NULL AND NOT ` + behind + `)`

// moveEvents runs a statement about the unsent events, with the hub's name as $7.
func (s *Source) moveEvents(ctx context.Context, statement string) error {
	return s.transact(ctx, writing, func(tx pgx.Tx) error {
		var notified []byte
		if err := tx.QueryRow(ctx, `SELECT (SELECT notified::text FROM tidings.hub FOR UPDATE)`).Scan(&notified); err != nil {
			return err
		}
		p, _ := decodePosition(notified) // without one, nothing is passed
		_, err := tx.Exec(ctx, statement, p.passed(s.options.Hub)...)
		return err
	})
}

// Origin implements source.Source. It leaves the positions of a running hub good, and puts the
// events that were never marked notified after the origin.
func (s *Source) Origin(ctx context.Context) (source.Position, error) {
	// Changes from another lineage cannot be placed by their transaction ids, and the resync that
	// follows an origin covers them.
	err := s.moveEvents(ctx, `
		WITH renewed AS (
			UPDATE tidings.hub SET lineage = tidings.lineage(), batch = NULL, notified = NULL
			WHERE name = $7 AND lineage <> tidings.lineage() RETURNING 1),
		moved AS (DELETE FROM tidings.change WHERE EXISTS (SELECT FROM renewed) AND NOT `+unsent+` RETURNING *)
		INSERT INTO tidings.change_archive SELECT * FROM moved`)
	if err != nil {
		return nil, s.failed(err)
	}
	var p position
	err = s.transact(ctx, marking, func(tx pgx.Tx) (err error) {
		if p.Taken, _, err = s.mark(ctx, tx, &p); err == nil {
			p.Trees, err = trees(ctx, tx)
		}
		return err
	})
	if err == nil {
		err = s.moveEvents(ctx, `
			WITH moved AS (DELETE FROM tidings.change WHERE EXISTS (SELECT FROM tidings.hub WHERE name = $7) AND `+unsent+` RETURNING *)
			INSERT INTO tidings.change (id, made_at, type, entity, cid, content) SELECT id, made_at, type, entity, cid, content FROM moved`)
	}
	if err != nil {
		return nil, s.failed(err)
	}
	return json.Marshal(p)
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
