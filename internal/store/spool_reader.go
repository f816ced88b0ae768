package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// ErrReaderReplaced says that the reader's state has changed since it was read: another process has saved, a revision
// was applied, or the store was restored.
var ErrReaderReplaced = errors.New("the position in the source's log was changed by someone else")

// LogReader is how far the hub has read its source's log.
type LogReader struct {
	Run      string // changes with each revision and each new origin
	Turn     int64  // counts the saves
	Position source.LogPosition
	Lost     bool  // there is no position, and the hub must take a new origin
	Spooled  int64 // counts the changes ever spooled
	SavedAt  time.Time
}

// Reader returns the state of the hub's reader, or wire.ErrNotFound if the hub has never captured from the log.
func (h Spool) Reader(ctx context.Context) (LogReader, error) {
	row, err := queryOne[struct {
		Run, Resume   string
		Turn, Spooled int64
		Offset        source.LogOffset
		Lost          bool
		SavedAt       time.Time
	}](ctx, h.pool, `
		SELECT run, resume, turn, spooled, coalesce(log_offset, 0), log_offset IS NULL, saved_at
		FROM tidings_store.log_reader WHERE hub = `+siteHub, h.site)
	position := source.LogPosition{Offset: row.Offset, Resume: row.Resume}
	reader := LogReader{Run: row.Run, Turn: row.Turn, Position: position, Lost: row.Lost, Spooled: row.Spooled, SavedAt: row.SavedAt}
	return reader, h.wrap(err)
}

// Save durably spools a chunk, unless it is empty, and moves the reader past it. It returns the reader's new state.
// It takes one round trip, so a process that freezes holds no lock.
func (h Spool) Save(ctx context.Context, from LogReader, chunk source.LogChunk) (LogReader, error) {
	var b pgx.Batch
	b.Queue(`SELECT set_config('synchronous_commit', 'on', true)`)
	saved := false
	b.Queue(`
		WITH moved AS (
			UPDATE tidings_store.log_reader
			SET turn = turn + 1, log_offset = $4, resume = $5, spooled = spooled + $6::int, saved_at = now()
			WHERE hub = `+siteHub+` AND run = $2 AND turn = $3 RETURNING hub, spooled
		), added AS (
			INSERT INTO tidings_store.spool (hub, id, changes, oldest, after_offset, fence, body)
			SELECT hub, spooled - $6, $6, coalesce($7, now()), $8, $9, $10 FROM moved WHERE $6 > 0
		)
		SELECT EXISTS (TABLE moved)`,
		h.site, from.Run, from.Turn, uint64(chunk.Through.Offset), chunk.Through.Resume, len(chunk.Changes), nullIfZero(chunk.Oldest),
		uint64(from.Position.Offset), []byte(chunk.Fence), encodeChanges(chunk.Changes),
	).QueryRow(func(row pgx.Row) error { return row.Scan(&saved) })
	if err := h.pool.SendBatch(ctx, &b).Close(); err != nil {
		return from, h.wrap(err)
	}
	if !saved {
		return from, ErrReaderReplaced
	}
	spooled := from.Spooled + int64(len(chunk.Changes))
	return LogReader{Run: from.Run, Turn: from.Turn + 1, Position: chunk.Through, Spooled: spooled, SavedAt: time.Now()}, nil
}

// Lose voids the reader's position, and returns its new state.
func (h Spool) Lose(ctx context.Context, from LogReader) (LogReader, error) {
	lost := LogReader{Run: NewID(), Turn: from.Turn, Lost: true, Spooled: from.Spooled, SavedAt: from.SavedAt}
	moved, err := h.pool.Exec(ctx, `
		UPDATE tidings_store.log_reader SET run = $4, log_offset = NULL WHERE hub = `+siteHub+` AND run = $2 AND turn = $3`,
		h.site, from.Run, from.Turn, lost.Run)
	if err != nil {
		return from, h.wrap(err)
	}
	if moved.RowsAffected() == 0 {
		return from, ErrReaderReplaced
	}
	return lost, nil
}

// Restart moves the reader to a new origin, and queues a resync of the entities in the same transaction.
func (h Spool) Restart(ctx context.Context, from LogReader, origin source.LogPosition, entities []source.Entity) error {
	return h.wrap(pgx.BeginTxFunc(ctx, h.pool, writeTx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT FROM tidings_store.hub WHERE site = $1 FOR NO KEY UPDATE`, h.site); err != nil {
			return err
		}
		moved, err := tx.Exec(ctx, `
			UPDATE tidings_store.log_reader SET run = $4, log_offset = $5, resume = $6, saved_at = now()
			WHERE hub = `+siteHub+` AND run = $2 AND turn = $3`,
			h.site, from.Run, from.Turn, NewID(), uint64(origin.Offset), origin.Resume)
		if err != nil {
			return err
		}
		if moved.RowsAffected() == 0 {
			return ErrReaderReplaced
		}
		var b pgx.Batch
		// Every commit before an origin is visible, and the old fences may mean nothing to this server.
		b.Queue(`UPDATE tidings_store.spool SET fence = NULL, after_offset = 0 WHERE hub = `+siteHub, h.site)
		queueResync(&b, h.site, entities)
		return tx.SendBatch(ctx, &b).Close()
	}))
}

// queueCapture starts, restarts or stops the reader for a revision. A reader with the old entities can save nothing after
// it, so the next one begins before any load that the revision queues.
func queueCapture(b *pgx.Batch, site string, r SaveInput) {
	if r.Hub.Capture != config.CaptureLog {
		// What the reader has not reached is in neither the spool nor the work table.
		b.Queue(`
			WITH stopped AS (
				UPDATE tidings_store.log_reader SET active = false, run = $2, log_offset = NULL
				WHERE hub = `+siteHub+` AND active RETURNING hub
			), replaced AS (
				DELETE FROM tidings_store.pending
				WHERE resync AND entity IN (SELECT id FROM tidings_store.entity JOIN stopped USING (hub)) RETURNING entity, since
			)
			INSERT INTO tidings_store.pending (entity, since, resync, size, total, body, asked_at)
			SELECT e.id, coalesce((SELECT min(since) FROM replaced WHERE entity = e.id), h.head), true, 0, 0, '', now()
			FROM stopped JOIN tidings_store.entity e USING (hub) JOIN tidings_store.hub h ON h.id = e.hub`, site, NewID())
		return
	}
	var offset *uint64
	var resume string
	if r.LogOrigin != nil {
		offset = new(uint64(r.LogOrigin.Offset))
		resume = r.LogOrigin.Resume
	}
	b.Queue(`
		INSERT INTO tidings_store.log_reader AS r (hub, active, run, log_offset, resume)
		SELECT id, true, $2, $3, $4 FROM tidings_store.hub WHERE site = $1
		ON CONFLICT (hub) DO UPDATE SET active = true, run = $2,
			log_offset = CASE WHEN r.active THEN r.log_offset ELSE $3 END,
			resume = CASE WHEN r.active THEN r.resume ELSE $4 END,
			saved_at = CASE WHEN r.active THEN r.saved_at ELSE now() END`, site, NewID(), offset, resume)
}
