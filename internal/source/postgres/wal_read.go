package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/internal/source"
)

const (
	heartbeatInterval = time.Second
	silenceTimeout    = 5 * time.Second // after this, each end of the replication connection doubts the other
)

// walReader is one run of ReadLog. Receiving, saving, confirming and the heartbeat each have a goroutine,
// so that a slow store or a slow query never makes the server drop the connection.
type walReader struct {
	source *Source
	conn   *replicationConn
	queue  *chunkQueue

	durable   atomic.Uint64 // the offset that the store has
	recentXID atomic.Uint64 // for widenXID
}

// ReadLog implements source.LogReader.
func (s *Source) ReadLog(
	ctx context.Context, entities []source.Entity, after source.LogPosition, save func(source.LogChunk) (durable bool, err error),
) error {
	err := s.readLog(ctx, entities, after, save)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if failed, ok := errors.AsType[saveError](err); ok {
		return failed.error
	}
	return s.wrapError(err)
}

// saveError is an error of the store's, which ReadLog returns as it is.
type saveError struct{ error }

func (s *Source) readLog(
	ctx context.Context, entities []source.Entity, after source.LogPosition, save func(source.LogChunk) (bool, error),
) error {
	// Looking first spares a waiting process a connection, and the server's log an error, at every try.
	slot, err := s.usableSlot(ctx, after, 0)
	if err != nil {
		return err
	}
	conn, err := s.startReplication(ctx, slot.name, after.Offset)
	if err != nil {
		return err
	}
	defer conn.close()
	// Nobody else can move the slot now. The server would skip to its position without a word.
	slot, err = s.usableSlot(ctx, after, conn.pid)
	if err != nil {
		return err
	}
	r := &walReader{source: s, conn: conn, queue: newChunkQueue()}
	r.recentXID.Store(slot.nextXID)
	decoder := &walDecoder{tables: newWALTables(s, entities), queue: r.queue, recentXID: &r.recentXID, through: after}

	group, ctx := errgroup.WithContext(ctx)
	stop := context.AfterFunc(ctx, conn.interrupt)
	defer stop()
	group.Go(func() error { return r.receive(ctx, decoder) })
	group.Go(func() error { return r.saveChunks(ctx, after, save) })
	group.Go(func() error { return r.confirm(ctx) })
	group.Go(func() error { return r.sendHeartbeats(ctx) })
	group.Go(func() error { return r.watchConnection(ctx) })
	return group.Wait()
}

// readableSlot is what a reader needs to know before it starts.
type readableSlot struct {
	name    string
	nextXID uint64
}

// usableSlot returns ErrLogBusy if a server process other than ownPID has the slot, and ErrLogLost if it cannot go on from after.
func (s *Source) usableSlot(ctx context.Context, after source.LogPosition, ownPID uint32) (slot readableSlot, err error) {
	var (
		activePID      uint32
		invalid        bool
		confirmed, end source.LogOffset
		history        string
	)
	err = s.pool.QueryRow(ctx, `
		SELECT slot_name::text, `+nextXID+`, coalesce(active_pid, 0),
			coalesce(wal_status, 'lost') = 'lost' OR confirmed_flush_lsn IS NULL,
			coalesce(confirmed_flush_lsn - '0/0', 0)::int8, (pg_current_wal_insert_lsn() - '0/0')::int8, `+serverHistory+`
		FROM pg_replication_slots WHERE slot_name = `+ownSlot+` AND database = current_database()`,
	).Scan(&slot.name, &slot.nextXID, &activePID, &invalid, &confirmed, &end, &history)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return slot, fmt.Errorf("%w: the replication slot is gone", source.ErrLogLost)
	case err != nil:
		return slot, err
	case activePID != 0 && activePID != ownPID:
		return slot, source.ErrLogBusy
	case invalid:
		return slot, fmt.Errorf("%w: the server has invalidated replication slot %s", source.ErrLogLost, slot.name)
	case history != after.Resume || after.Offset > end:
		return slot, fmt.Errorf("%w: the server has failed over, or was restored or replaced", source.ErrLogLost)
	case confirmed > after.Offset:
		return slot, fmt.Errorf("%w: replication slot %s was advanced or created again", source.ErrLogLost, slot.name)
	}
	return slot, nil
}

func (r *walReader) receive(ctx context.Context, decoder *walDecoder) error {
	for {
		data, err := r.conn.receive()
		if err != nil {
			return err
		}
		switch data[0] {
		case pglogrepl.XLogDataByteID:
			err = decoder.decode(ctx, data[1:])
		case pglogrepl.PrimaryKeepaliveMessageByteID:
			err = r.handleKeepalive(ctx, decoder, data[1:])
		}
		if err != nil {
			return err
		}
	}
}

// handleKeepalive follows the WAL while captured tables are quiet. The server sends a keepalive whenever it has caught up.
func (r *walReader) handleKeepalive(ctx context.Context, decoder *walDecoder, data []byte) error {
	keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data)
	if err != nil {
		return err
	}
	r.conn.received.Store(uint64(keepalive.ServerWALEnd))
	if keepalive.ReplyRequested {
		if err := r.conn.sendStatus(false); err != nil {
			return err
		}
	}
	return decoder.advance(ctx, source.LogOffset(keepalive.ServerWALEnd))
}

// saveChunks offers a position again until it is durable, so that the slot catches up when the log falls quiet.
func (r *walReader) saveChunks(ctx context.Context, through source.LogPosition, save func(source.LogChunk) (bool, error)) error {
	r.durable.Store(uint64(through.Offset))
	for {
		var again <-chan time.Time
		if uint64(through.Offset) > r.durable.Load() {
			again = time.After(heartbeatInterval)
		}
		chunk, found, err := r.queue.take(ctx, again)
		if err != nil {
			return err
		}
		if !found {
			chunk.Through = through
		}
		through = chunk.Through
		durable, err := save(chunk)
		if err != nil {
			return saveError{err}
		}
		if durable {
			r.durable.Store(uint64(through.Offset))
		}
	}
}

// nextXID is an SQL expression for the id that the next transaction will get. It takes none itself.
const nextXID = `(SELECT x::text::int8 + age(x::xid) FROM pg_snapshot_xmax(pg_current_snapshot()) x)`

// confirm lets the server discard what the store has. Where synchronous_standby_names could match this connection, the server
// would take that for a standby's receipt, and end the commits that wait for one. There an offset is confirmed only
// once every transaction that began before it has ended, in whichever database.
func (r *walReader) confirm(ctx context.Context) error {
	var (
		confirmed, candidate uint64
		candidateXID         uint64 // the transactions that committed before candidate have lower ids
	)
	return everyHeartbeat(ctx, func() error {
		durable := r.durable.Load()
		if durable == confirmed {
			return nil
		}
		var (
			matches         bool
			oldestXID, next uint64
		)
		err := r.source.pool.QueryRow(ctx, `SELECT current_setting('synchronous_standby_names') ~* '\*|tidings',
			pg_snapshot_xmin(pg_current_snapshot())::text::int8, `+nextXID).Scan(&matches, &oldestXID, &next)
		if err != nil {
			return err
		}
		r.recentXID.Store(next)
		if candidate == confirmed || !matches || oldestXID >= next {
			candidate = durable
			candidateXID = next
		}
		if matches && oldestXID < candidateXID {
			return nil
		}
		confirmed = candidate
		return r.conn.sendConfirmation(confirmed)
	})
}

func (r *walReader) sendHeartbeats(ctx context.Context) error {
	return everyHeartbeat(ctx, func() error { return r.conn.sendStatus(true) })
}

// watchConnection fails when the connection is dead. Silence alone does not prove that: the server may be decoding
// a large transaction of other tables, or the reader may be waiting for the store.
func (r *walReader) watchConnection(ctx context.Context) error {
	var messages uint64
	lastHeard := time.Now()
	return everyHeartbeat(ctx, func() error {
		now := r.conn.messages.Load()
		if now != messages {
			messages = now
			lastHeard = time.Now()
		}
		if time.Since(lastHeard) < silenceTimeout {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, silenceTimeout)
		defer cancel()
		var alive bool
		const hasSlot = `SELECT EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = $1)`
		err := r.source.pool.QueryRow(ctx, hasSlot, r.conn.pid).Scan(&alive)
		if err != nil {
			return fmt.Errorf("the replication connection is silent, and the server does not answer: %w", err)
		}
		if !alive {
			return errors.New("the server has dropped the replication connection")
		}
		lastHeard = time.Now()
		return nil
	})
}

func everyHeartbeat(ctx context.Context, do func() error) error {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		if err := do(); err != nil {
			return err
		}
	}
}
