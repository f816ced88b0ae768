package mysql

import (
	"context"
	"crypto/sha256"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/internal/source"
)

var _ source.LogReader = (*Source)(nil)

// The server ends the session that holds the reader's lock when it has been silent for lockLease.
const (
	lockLease   = 5 * time.Second
	lockRenewal = 1500 * time.Millisecond
)

const nudgeTimeout = 30 * time.Second

// binlogAccess is what a Source keeps for log capture.
type binlogAccess struct {
	config  *driver.Config
	nudging chan struct{}              // full while a nudge is under way
	visible atomic.Pointer[visibleLog] // what any snapshot from now on shows
}

func newBinlogAccess(cfg *driver.Config) *binlogAccess {
	return &binlogAccess{config: cfg, nudging: make(chan struct{}, 1)}
}

// LogOrigin implements source.LogReader.
func (s *Source) LogOrigin(ctx context.Context) (source.LogPosition, error) {
	if _, err := s.state(ctx, s.db, ""); err != nil {
		return source.LogPosition{}, err
	}
	server, err := describeLogServer(ctx, s.db)
	if err != nil {
		return source.LogPosition{}, err
	}
	if err := server.requireOrderedLog(ctx, s.db); err != nil {
		return source.LogPosition{}, err
	}
	end, err := s.visibleEnd(ctx)
	if err != nil {
		return source.LogPosition{}, err
	}
	origin := binlogPosition{Server: server.identity, binlogPoint: end}
	origin.GTIDs, err = server.originGTIDs(ctx, s.db, end)
	if err != nil {
		return source.LogPosition{}, err
	}
	stream, err := s.openDump(ctx, server, origin, fromFile)
	if err != nil {
		return source.LogPosition{}, err
	}
	defer stream.close()
	origin.Created, err = stream.fileCreated()
	if err != nil {
		return source.LogPosition{}, err
	}
	return origin.encode()
}

// ReadLog implements source.LogReader.
func (s *Source) ReadLog(
	ctx context.Context, entities []source.Entity, after source.LogPosition, save func(source.LogChunk) (durable bool, err error),
) error {
	lock, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer s.unlockReader(ctx, lock)
	if err := s.lockReader(ctx, lock); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return renewReaderLock(groupCtx, lock) })
	group.Go(func() error { return s.follow(groupCtx, entities, after, save) })
	err = group.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// follow reads the binlog until it fails.
func (s *Source) follow(
	ctx context.Context, entities []source.Entity, after source.LogPosition, save func(source.LogChunk) (bool, error),
) error {
	start, err := decodeBinlogPosition(after)
	if err != nil {
		return err
	}
	server, err := describeLogServer(ctx, s.db)
	if err != nil {
		return err
	}
	if err := server.requireOrderedLog(ctx, s.db); err != nil {
		return err
	}
	mode, err := server.resumeMode(ctx, s.db, start)
	if err != nil {
		return err
	}
	reader, err := s.newBinlogReader(ctx, server, entities, start, mode, save)
	if err != nil {
		return err
	}
	defer reader.close()
	stream, err := s.openDump(ctx, server, start, mode)
	if err != nil {
		return err
	}
	defer stream.close()
	return reader.run(ctx, stream)
}

// readerLock returns the lock's name. Names belong to the whole server, and have 64 characters at most.
func (s *Source) readerLock() string {
	return fmt.Sprintf("tidings_binlog_%.16x", sha256.Sum256([]byte(s.database)))
}

func (s *Source) lockReader(ctx context.Context, conn *sql.Conn) error {
	var locked sql.NullBool
	if _, err := conn.ExecContext(ctx, "SET wait_timeout = ?", int(lockLease.Seconds())); err != nil {
		return err
	}
	if err := conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, 0)", s.readerLock()).Scan(&locked); err != nil {
		return err
	}
	if !locked.Bool {
		return source.ErrLogBusy
	}
	return nil
}

// unlockReader releases the lock before it returns, and keeps the session, with its short wait_timeout, out of the pool.
func (s *Source) unlockReader(ctx context.Context, conn *sql.Conn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = conn.ExecContext(ctx, "DO RELEASE_LOCK(?)", s.readerLock()) // closing releases it too
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
	_ = conn.Close()
}

func renewReaderLock(ctx context.Context, conn *sql.Conn) error {
	ticker := time.NewTicker(lockRenewal)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		pingCtx, cancel := context.WithTimeout(ctx, lockLease)
		err := conn.PingContext(pingCtx)
		cancel()
		if err != nil {
			return fmt.Errorf("renewing the lock on reading the binlog: %w", err)
		}
	}
}

// LogEnd implements source.LogReader.
func (s *Source) LogEnd(ctx context.Context) (source.LogOffset, error) {
	end, err := binlogEnd(ctx, s.db)
	return end.offset(), err
}

// NudgeLog implements source.LogReader. A commit that waits for a replica keeps its thread on the server even if its client
// leaves. So nudges take turns, and one that its caller gives up keeps its turn for a while.
func (s *Source) NudgeLog(ctx context.Context) error {
	select {
	case s.binlog.nudging <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	written := make(chan error, 1)
	go func() {
		writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), nudgeTimeout)
		defer cancel()
		written <- s.writeMarker(writing)
		<-s.binlog.nudging
	}()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// writeMarker inserts a row in the work table and deletes it, which no other session sees. No change has a negative id.
func (s *Source) writeMarker(ctx context.Context) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		const insert = "INSERT INTO tidings_change (id, entity, type, made_at) VALUES (-CAST(CONNECTION_ID() AS SIGNED), '', 0, NOW())"
		if _, err := tx.ExecContext(ctx, insert); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "DELETE FROM tidings_change WHERE id = -CAST(CONNECTION_ID() AS SIGNED)")
		return err
	})
}

// RetainedLog implements source.LogReader. The server keeps no binlog for a reader, so this is what is still to be read.
func (s *Source) RetainedLog(ctx context.Context, after source.LogPosition) (int64, error) {
	p, err := decodeBinlogPosition(after)
	if errors.Is(err, source.ErrLogLost) {
		return 0, nil
	}
	files, err := listBinlogs(ctx, s.db)
	if err != nil {
		return 0, err
	}
	var bytes uint64
	for _, end := range files {
		switch {
		case end.File == p.File:
			bytes += end.Pos - min(p.Pos, end.Pos)
		case end.offset() > p.offset():
			bytes += end.Pos
		}
	}
	return int64(bytes), nil
}
