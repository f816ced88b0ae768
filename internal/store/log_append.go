package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// ErrNotNextBatch says that a batch is no longer the next one: the log has it, or the store was restored.
var ErrNotNextBatch = errors.New("the hub is not at this batch")

// BatchTx is the transaction that makes the next batch. It holds the hub's lock.
type BatchTx struct {
	Head Head

	tx       pgx.Tx
	handle   handle
	complete bool
}

// Append runs build, and commits the batch that it returns. It fails with ErrNotNextBatch unless the head is
// still the batch after which it was read, which lets one attempt win and fences those that timed out.
func (h Log) Append(ctx context.Context, after Head, build func(*BatchTx) (*BatchResult, error)) error {
	return h.wrap(pgx.BeginTxFunc(ctx, h.pool, writeTx, func(tx pgx.Tx) error {
		locked, err := tx.Exec(ctx, `SELECT FROM tidings_store.hub WHERE site = $1 AND head = $2 FOR NO KEY UPDATE`, h.site, after.Batch)
		if err != nil {
			return err
		}
		if locked.RowsAffected() == 0 {
			return ErrNotNextBatch
		}
		head, err := queryOne[Head](ctx, tx, headQuery, h.site)
		if err != nil {
			return err
		}
		if head.BatchID != after.BatchID || head.ServerIdentity != after.ServerIdentity {
			return errors.New("it was restarted or restored during the batch, which will be read again")
		}
		batch := &BatchTx{Head: head, tx: tx, handle: h.handle}
		result, err := build(batch)
		if err != nil {
			return err
		}
		return batch.write(ctx, result)
	}))
}

// BatchResult is all that one batch changes in the store.
type BatchResult struct {
	ID        string
	Epoch     string // if it differs from the head's, this batch starts a new epoch
	Position  source.Position
	ScannedAt time.Time
	Changes   int
	Drained   bool

	Records  []Record
	Messages []Message
	Large    []LargeBody
	Markers  []byte
	Receipts map[int32][]byte // by entity
	Problems []ProblemUpdate
	Counts   EventTally
	Spool    SpoolUpdate
}

// Entries counts the entries of the messages.
func (o *BatchResult) Entries() (n int) {
	for _, m := range o.Messages {
		n += m.Entries
	}
	return n
}

// Message is one message of the log.
type Message struct {
	Batch   int64
	Part    int
	Entity  string
	Scope   wire.Scope
	Entries int
	Size    int // with the bodies that it refers to
	Body    []byte
}

// LargeBody is the body of an entry that travels as a reference.
type LargeBody struct {
	Ref    string
	Entity int32
	Key    string
	Scope  wire.Scope
	Body   []byte
}

// ProblemUpdate tells which of an entity's records a batch read, and which of those it cannot publish.
type ProblemUpdate struct {
	Entity  int32
	Read    []string // the keys whose earlier problems are cleared
	Faulty  []string // the keys that have a problem now
	Reasons []string // one for each of Faulty
	Scopes  []string // one for each of Faulty, from JoinScopes
}

// UpdatePending applies a batch's changes to the pending work. It reports whether the batch is complete,
// meaning that no committed change is left for later, and which entities have records with problems.
func (t *BatchTx) UpdatePending(ctx context.Context, update PendingUpdate, drained bool) (complete bool, withProblems []int32, err error) {
	var b pgx.Batch
	update.queue(&b, t.Head.Hub)
	b.Queue(`
		SELECT $2 AND NOT EXISTS (SELECT FROM tidings_store.pending p JOIN tidings_store.entity e ON e.id = p.entity WHERE e.hub = $1),
			ARRAY(SELECT id FROM tidings_store.entity e WHERE hub = $1 AND EXISTS (SELECT FROM tidings_store.problem WHERE entity = e.id))`,
		t.Head.Hub, drained).QueryRow(func(row pgx.Row) error { return row.Scan(&t.complete, &withProblems) })
	err = t.tx.SendBatch(ctx, &b).Close()
	return t.complete, withProblems, err
}

func (t *BatchTx) write(ctx context.Context, o *BatchResult) error {
	hub := t.Head.Hub
	number := t.Head.Batch + 1
	messages := make(chan []Message, 1)
	go func() { messages <- compressed(o.Messages) }() // while the server writes the records
	if err := t.writeRecords(ctx, o.Records); err != nil {
		return err
	}
	err := copyRows(ctx, t.tx, "message", []string{"batch", "hub", "part", "entries", "size", "entity", "scope", "body"}, <-messages,
		func(m Message) []any {
			return []any{number, hub, m.Part, m.Entries, m.Size, m.Entity, encodeScope(m.Scope), m.Body}
		})
	if err != nil {
		return err
	}
	err = copyRows(ctx, t.tx, "large", []string{"ref", "entity", "key", "scope", "version", "body"}, o.Large,
		func(x LargeBody) []any { return []any{x.Ref, x.Entity, x.Key, encodeScope(x.Scope), number, x.Body} })
	if err != nil {
		return err
	}

	var b pgx.Batch
	queueTotals(&b, hub, o.Records)
	o.Counts.queue(&b, t.handle.site, HubChannel)
	o.Spool.queue(&b, hub)
	for entity, body := range o.Receipts {
		b.Queue(`INSERT INTO tidings_store.receipt (entity, batch, body) VALUES ($1, $2, $3)`, entity, number, body)
	}
	for _, v := range o.Problems {
		b.Queue(`DELETE FROM tidings_store.problem WHERE entity = $1 AND key = ANY ($2)`, v.Entity, v.Read)
		b.Queue(`
			INSERT INTO tidings_store.problem (entity, key, reason, scopes)
			SELECT DISTINCT ON (key) $1::int, * FROM unnest($2::text[], $3::text[], $4::text[]) p (key, reason, scopes)
			ON CONFLICT (entity, key) DO UPDATE SET reason = excluded.reason, scopes = excluded.scopes`,
			v.Entity, v.Faulty, v.Reasons, v.Scopes)
	}
	b.Queue(`
		INSERT INTO tidings_store.batch (hub, number, id, position, complete, changes, entries, messages, markers, scanned_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		hub, number, o.ID, []byte(o.Position), t.complete, o.Changes, o.Entries(), len(o.Messages), o.Markers, o.ScannedAt)
	b.Queue(`
		UPDATE tidings_store.hub SET head = $2, drained = CASE WHEN $3 THEN $2 ELSE drained END, epoch = $4,
			log_from = CASE epoch WHEN $4 THEN log_from ELSE head END, horizon = CASE epoch WHEN $4 THEN horizon ELSE head END
		WHERE id = $1`, hub, number, o.Drained, o.Epoch)
	return t.tx.SendBatch(ctx, &b).Close()
}
