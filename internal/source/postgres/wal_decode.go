package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/tidings/tidings/internal/source"
)

// walDecoder turns the messages of pgoutput into chunks. The server sends only committed transactions, one after another.
type walDecoder struct {
	tables    *walTables
	queue     *chunkQueue
	recentXID *atomic.Uint64
	through   source.LogPosition
	tx        *walTransaction // nil between transactions
}

type walTransaction struct {
	xid          uint64
	committedAt  time.Time
	part         sizedChunk      // what has not been queued yet
	reread       map[string]bool // the entities that have their change without a key
	acknowledges string          // the rversion column that the hub turns odd in this transaction
}

func (d *walDecoder) decode(ctx context.Context, data []byte) error {
	record, err := pglogrepl.ParseXLogData(data)
	if err != nil {
		return err
	}
	message, err := pglogrepl.Parse(record.WALData)
	if err != nil {
		return fmt.Errorf("decoding the log: %w", err)
	}
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		d.tx = &walTransaction{xid: widenXID(m.Xid, d.recentXID.Load()), committedAt: m.CommitTime}
		return nil
	case *pglogrepl.RelationMessage:
		d.tables.announce(m)
		return nil
	case *pglogrepl.LogicalDecodingMessage:
		d.noteMessage(m)
		return nil
	}
	if d.tx == nil {
		return errors.New("the server sent a change outside a transaction")
	}
	switch m := message.(type) {
	case *pglogrepl.InsertMessage:
		return d.noteRow(ctx, m.RelationID, source.Insert, nil, m.Tuple)
	case *pglogrepl.UpdateMessage:
		return d.noteRow(ctx, m.RelationID, source.Update, m.OldTuple, m.NewTuple)
	case *pglogrepl.DeleteMessage:
		return d.noteRow(ctx, m.RelationID, source.Delete, m.OldTuple, nil)
	case *pglogrepl.TruncateMessage:
		return d.noteTruncate(ctx, m.RelationIDs)
	case *pglogrepl.CommitMessage:
		return d.commit(ctx, source.LogOffset(m.TransactionEndLSN))
	}
	return nil
}

func (d *walDecoder) noteMessage(m *pglogrepl.LogicalDecodingMessage) {
	if d.tx == nil {
		return
	}
	switch m.Prefix {
	case nudgePrefix:
		d.tx.part.Nudged = true
	case acknowledgePrefix:
		d.tx.acknowledges = string(m.Content)
	}
}

func (d *walDecoder) noteRow(ctx context.Context, relationID uint32, op source.Op, oldTuple, newTuple *pglogrepl.TupleData) error {
	relation, err := d.tables.find(ctx, relationID)
	if err != nil {
		return err
	}
	row := walRow{relation: relation, op: op, oldTuple: oldTuple, newTuple: newTuple}
	if row.isAcknowledgement(d.tx.acknowledges) {
		return nil
	}
	for _, entity := range relation.doubtful {
		d.tx.rereadEntity(entity)
	}
	for _, capture := range relation.captures {
		changes, sure := capture.changes(row)
		if !sure {
			d.tx.rereadEntity(capture.entity.Name)
		}
		for _, c := range changes {
			d.tx.part.add(c)
		}
	}
	if !d.tx.part.full() {
		return nil
	}
	return d.queuePart(ctx)
}

func (d *walDecoder) noteTruncate(ctx context.Context, relationIDs []uint32) error {
	for _, id := range relationIDs {
		relation, err := d.tables.find(ctx, id)
		if err != nil {
			return err
		}
		for _, entity := range relation.doubtful {
			d.tx.rereadEntity(entity)
		}
		for _, capture := range relation.captures {
			d.tx.rereadEntity(capture.entity.Name)
		}
	}
	return nil
}

// rereadEntity notes the change without a key. One is enough: a snapshot that shows it shows the whole transaction.
func (tx *walTransaction) rereadEntity(entity string) {
	if tx.reread[entity] {
		return
	}
	if tx.reread == nil {
		tx.reread = map[string]bool{}
	}
	tx.reread[entity] = true
	tx.part.add(source.Change{Entity: entity, Op: source.Update})
}

func (d *walDecoder) commit(ctx context.Context, end source.LogOffset) error {
	d.through.Offset = max(d.through.Offset, end)
	err := d.queuePart(ctx)
	d.tx = nil
	d.tables.endTransaction()
	return err
}

func (d *walDecoder) queuePart(ctx context.Context) error {
	part := d.tx.part
	d.tx.part = sizedChunk{}
	part.Through = d.through
	if len(part.Changes) > 0 {
		part.Fence = fenceOf(d.tx.xid)
		part.Oldest = d.tx.committedAt
	}
	return d.queue.put(ctx, part)
}

// advance notes that the server has sent every commit before an offset.
func (d *walDecoder) advance(ctx context.Context, offset source.LogOffset) error {
	if d.tx != nil || offset <= d.through.Offset {
		return nil
	}
	d.through.Offset = offset
	return d.queue.put(ctx, sizedChunk{LogChunk: source.LogChunk{Through: d.through}})
}
