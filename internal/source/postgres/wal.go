package postgres

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

var _ source.LogSnapshot = (*snapshot)(nil)

// serverHistory is an SQL expression for a LogPosition's Resume: the cluster's id and its timeline, which a failover changes.
const serverHistory = `((SELECT system_identifier FROM pg_control_system()) || '/' || left(pg_walfile_name(pg_current_wal_lsn()), 8))`

// The prefixes of the messages that the hub writes to the WAL for its own reader.
const (
	nudgePrefix       = "tidings.nudge"
	acknowledgePrefix = "tidings.acknowledging" // its content is the name of the rversion column
)

// emitMessage returns a statement that adds a message to the transaction's WAL.
func emitMessage(prefix, content string) string {
	return "SELECT pg_logical_emit_message(true, " + pgdb.Literal(prefix) + ", " + pgdb.Literal(content) + "::text)"
}

// LogEnd implements source.LogReader.
func (s *Source) LogEnd(ctx context.Context) (source.LogOffset, error) {
	end, err := walEnd(ctx, s.pool)
	return end, s.wrapError(err)
}

// walEnd returns the end of the last record, flushed or not, since an asynchronous commit is visible before it is flushed.
// The server gives the start of the next record instead. On a new page that is past the header, where no reader would arrive.
func walEnd(ctx context.Context, q pgdb.Querier) (source.LogOffset, error) {
	const pageHeaderBytes, segmentHeaderBytes = 24, 40
	var next, pageBytes, segmentBytes uint64
	rows, _ := q.Query(ctx, `SELECT (pg_current_wal_insert_lsn() - '0/0')::int8, current_setting('wal_block_size')::int8,
		pg_size_bytes(current_setting('wal_segment_size'))`)
	if _, err := pgx.ForEachRow(rows, []any{&next, &pageBytes, &segmentBytes}, func() error { return nil }); err != nil {
		return 0, err
	}
	switch {
	case next%segmentBytes == segmentHeaderBytes:
		next -= segmentHeaderBytes
	case next%pageBytes == pageHeaderBytes:
		next -= pageHeaderBytes
	}
	return source.LogOffset(next), nil
}

// NudgeLog implements source.LogReader. Its commit flushes the WAL, and waits for no standby.
func (s *Source) NudgeLog(ctx context.Context) error {
	var statements pgx.Batch
	statements.Queue("SELECT set_config('synchronous_commit', 'local', true)")
	statements.Queue(emitMessage(nudgePrefix, ""))
	return s.wrapError(s.pool.SendBatch(ctx, &statements).Close())
}

// newSnapshot takes the log's end before the scan writes its token. That record is not flushed until
// the scan ends, so a reader would need a nudge to get past it.
func (s *Source) newSnapshot(ctx context.Context, tx pgx.Tx) (*snapshot, error) {
	if s.options.Capture != config.CaptureLog {
		return &snapshot{tx: tx}, nil
	}
	end, err := walEnd(ctx, tx)
	return &snapshot{tx: tx, logEnd: end}, err
}

// LogEnd implements source.LogSnapshot.
func (s *snapshot) LogEnd(ctx context.Context) (source.LogOffset, error) {
	if s.logEnd != 0 {
		return s.logEnd, nil
	}
	return walEnd(ctx, s.tx)
}

// Shows implements source.LogSnapshot.
func (s *snapshot) Shows(ctx context.Context, fence source.LogFence) (bool, error) {
	if s.xids.End == 0 {
		if err := s.tx.QueryRow(ctx, "SELECT pg_current_snapshot()::text").Scan(&s.xids); err != nil {
			return false, err
		}
	}
	for len(fence) > 0 {
		xid, size := binary.Uvarint(fence)
		if size <= 0 {
			return false, errors.New("the store has changes from the log of another kind of database; run tidings resync")
		}
		if !s.xids.ended(xid) {
			return false, nil
		}
		fence = fence[size:]
	}
	return true, nil
}

// fenceOf returns the fence of one transaction. Fences are joined by appending them.
func fenceOf(xid uint64) source.LogFence { return binary.AppendUvarint(nil, xid) }

// widenXID returns the 64-bit form of a transaction id from the WAL, given any id within 2^31 of it.
// The server keeps every id that a slot can still yield that near to the next one.
func widenXID(xid uint32, near uint64) uint64 {
	return uint64(int64(near) + int64(int32(xid-uint32(near))))
}
