package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// Outcome is all that one batch changes in the store.
type Outcome struct {
	ID        string
	Epoch     string // when it is not the head's, history starts anew with this batch
	Position  source.Position
	ScannedAt time.Time
	Changes   int
	Drained   bool

	Records  []Record
	Messages []Message
	Large    []Large
	Markers  []byte
	Receipts map[int32][]byte // by entity
	Verdicts []Verdicts
	Counts   EventTally
}

// Entries counts the entries of the messages.
func (o *Outcome) Entries() (n int) {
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

// Large is the body of an entry that travels as a reference.
type Large struct {
	Ref    string
	Entity int32
	Key    string
	Scope  wire.Scope
	Body   []byte
}

// Verdicts tells which of an entity's records a batch read, and which of those it cannot publish.
type Verdicts struct {
	Entity          int32
	Read            []string
	Faulty, Reasons []string
}

// Settle applies a batch's changes to the pending work. It reports whether the batch left nothing
// committed behind, and which entities have records with problems.
func (l *BatchTx) Settle(ctx context.Context, owed Owed, drained bool) (complete bool, troubled []int32, err error) {
	var b pgx.Batch
	owed.queue(&b, l.Head.Hub)
	b.Queue(`
		SELECT $2 AND NOT EXISTS (SELECT FROM tidings_store.pending p JOIN tidings_store.entity e ON e.id = p.entity WHERE e.hub = $1),
			ARRAY(SELECT id FROM tidings_store.entity e WHERE hub = $1 AND EXISTS (SELECT FROM tidings_store.problem WHERE entity = e.id))`,
		l.Head.Hub, drained).QueryRow(func(row pgx.Row) error { return row.Scan(&l.complete, &troubled) })
	err = l.tx.SendBatch(ctx, &b).Close()
	return l.complete, troubled, err
}

func (l *BatchTx) write(ctx context.Context, o *Outcome) error {
	hub, number := l.Head.Hub, l.Head.Batch+1
	if err := l.writeRecords(ctx, o.Records); err != nil {
		return err
	}
	err := copyRows(ctx, l.tx, "message", []string{"batch", "hub", "part", "entries", "size", "entity", "scope", "body"}, o.Messages,
		func(m Message) []any {
			return []any{number, hub, m.Part, m.Entries, m.Size, m.Entity, stored(m.Scope), m.Body}
		})
	if err != nil {
		return err
	}
	err = copyRows(ctx, l.tx, "large", []string{"ref", "entity", "key", "scope", "version", "body"}, o.Large,
		func(x Large) []any { return []any{x.Ref, x.Entity, x.Key, stored(x.Scope), number, x.Body} })
	if err != nil {
		return err
	}

	var b pgx.Batch
	queueTotals(&b, hub, o.Records)
	o.Counts.queue(&b, l.site.Name, HubChannel)
	for entity, body := range o.Receipts {
		b.Queue(`INSERT INTO tidings_store.receipt (entity, batch, body) VALUES ($1, $2, $3)`, entity, number, body)
	}
	for _, v := range o.Verdicts {
		b.Queue(`DELETE FROM tidings_store.problem WHERE entity = $1 AND key = ANY ($2)`, v.Entity, v.Read)
		b.Queue(`
			INSERT INTO tidings_store.problem (entity, key, reason) SELECT DISTINCT ON (key) $1::int, * FROM unnest($2::text[], $3::text[]) p (key, reason)
			ON CONFLICT (entity, key) DO UPDATE SET reason = excluded.reason`, v.Entity, v.Faulty, v.Reasons)
	}
	b.Queue(`
		INSERT INTO tidings_store.batch (hub, number, id, position, complete, changes, entries, messages, markers, scanned_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		hub, number, o.ID, []byte(o.Position), l.complete, o.Changes, o.Entries(), len(o.Messages), o.Markers, o.ScannedAt)
	b.Queue(`
		UPDATE tidings_store.hub SET head = $2, drained = CASE WHEN $3 THEN $2 ELSE drained END, epoch = $4,
			log_from = CASE epoch WHEN $4 THEN log_from ELSE head END, horizon = CASE epoch WHEN $4 THEN horizon ELSE head END
		WHERE id = $1`, hub, number, o.Drained, o.Epoch)
	return l.tx.SendBatch(ctx, &b).Close()
}
