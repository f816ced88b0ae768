package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/source"
)

// Spool holds the changes that the hub has read from its source's log, until a batch takes them.
type Spool struct{ handle }

// Spool returns the handle for the site's spool.
func (s Site) Spool() Spool { return Spool{handle: s.handle()} }

// SpoolHead is the state of the spool and its reader. It is zero for a hub that has never captured from the log.
type SpoolHead struct {
	ReadsLog    bool // the latest revision captures from the log
	ReaderRun   string
	ReaderTurn  int64
	ReadThrough source.LogOffset // 0 while the position is lost
	Spooled     int64            // counts the changes ever spooled
	Unscanned   int64            // the spooled changes that no batch has read
	HasKept     bool             // a batch has read some chunks and kept them
	RetryDue    bool             // it is time to read a kept chunk again, shown or not
}

// HasSpooled reports whether the spool holds any chunk.
func (h SpoolHead) HasSpooled() bool { return h.Unscanned > 0 || h.HasKept }

// Chunk describes a source.LogChunk in the spool.
type Chunk struct {
	ID      int64 // the number of changes spooled before it
	Changes int
	Bytes   int
	After   source.LogOffset // its transactions were committed after this
	Fence   source.LogFence  // nil if every snapshot shows it
	Waits   bool             // it is kept, and its retry is not due
}

// Chunks lists in order the kept chunks, those that hold the given number of unscanned changes, and one more.
func (h Spool) Chunks(ctx context.Context, head Head, changes int) ([]Chunk, error) {
	const list = `SELECT id, changes, length(body), after_offset, fence, coalesce(retry_at > now(), false) FROM tidings_store.spool`
	chunks, err := queryAll[Chunk](ctx, h.pool,
		`(`+list+` WHERE hub = $1 AND id < $2) UNION ALL (`+list+` WHERE hub = $1 AND id >= $2 ORDER BY id LIMIT 1) ORDER BY id`,
		head.Hub, head.Spooled-head.Unscanned+int64(changes))
	return chunks, h.wrap(err)
}

// Changes returns the changes of some chunks, by id. A chunk that another attempt has taken is left out.
func (h Spool) Changes(ctx context.Context, head Head, ids []int64) (map[int64][]source.Change, error) {
	chunks := make(map[int64][]source.Change, len(ids))
	if len(ids) == 0 {
		return chunks, nil
	}
	var id int64
	var count int
	var body []byte
	rows, _ := h.pool.Query(ctx, `SELECT id, changes, body FROM tidings_store.spool WHERE hub = $1 AND id = ANY ($2)`, head.Hub, ids)
	_, err := pgx.ForEachRow(rows, []any{&id, &count, &body}, func() (err error) {
		chunks[id], err = decodeChanges(body, count)
		return err
	})
	return chunks, h.wrap(err)
}

// Backlog counts the spooled changes, as of a head or later.
func (h Spool) Backlog(ctx context.Context, head Head) (source.Backlog, error) {
	row, err := queryOne[struct {
		Changes int
		Oldest  *time.Time
	}](ctx, h.pool, `
		SELECT s.unscanned
				+ (SELECT coalesce(sum(changes), 0) FROM tidings_store.spool WHERE hub = $1 AND id < s.spooled_ever - s.unscanned),
			(SELECT oldest FROM tidings_store.spool WHERE hub = $1 ORDER BY id LIMIT 1)
		FROM tidings_store.spool_head($1) s`, head.Hub)
	return source.Backlog{Changes: row.Changes, Oldest: timeOrZero(row.Oldest)}, h.wrap(err)
}

// RetryKept makes the kept chunks due. It skips those that a batch is taking.
func (h Spool) RetryKept(ctx context.Context, head Head) error {
	_, err := h.pool.Exec(ctx, `
		UPDATE tidings_store.spool SET retry_at = now() WHERE hub = $1 AND id IN (
			SELECT id FROM tidings_store.spool WHERE hub = $1 AND id < $2 AND retry_at > now() FOR NO KEY UPDATE SKIP LOCKED)`,
		head.Hub, head.Spooled-head.Unscanned)
	return h.wrap(err)
}

// SpoolUpdate is how a batch changes the spool.
type SpoolUpdate struct {
	Taken []int64 // the chunks that its snapshot showed
	Kept  []int64 // those that it read, and that a later batch must read again
	Reset bool    // the source or the store was restored, so the spool and the reader's position are void

	Rewritten map[int64][]source.Change // by id, the new contents of some kept chunks, with as many changes as before
}

func (u SpoolUpdate) queue(b *pgx.Batch, hub int) {
	if u.Reset {
		b.Queue(`UPDATE tidings_store.log_reader SET run = $2, log_offset = NULL WHERE hub = $1`, hub, NewID())
		b.Queue(`DELETE FROM tidings_store.spool WHERE hub = $1`, hub)
	}
	if len(u.Taken) > 0 {
		b.Queue(`DELETE FROM tidings_store.spool WHERE hub = $1 AND id = ANY ($2)`, hub, u.Taken)
	}
	for id, changes := range u.Rewritten {
		b.Queue(`UPDATE tidings_store.spool SET body = $3 WHERE hub = $1 AND id = $2`, hub, id, encodeChanges(changes))
	}
	if len(u.Kept) > 0 {
		// The pause doubles, so a commit that stays invisible causes few batches.
		b.Queue(`
			UPDATE tidings_store.spool SET retry_at = now() + greatest(now() - spooled_at, interval '1 s')
			WHERE hub = $1 AND id = ANY ($2)`, hub, u.Kept)
	}
}
