package hub

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const (
	quietSave    = 10 * time.Second // how often the position is saved while the log has no changes for the hub
	spoolTimeout = 15 * time.Second // after which a reader that cannot save gives way to another process
	takeOverPoll = 500 * time.Millisecond

	// Under steady writes the reader pauses after a small chunk, so that the store commits less often than the application.
	gatherPause  = 20 * time.Millisecond
	steadyWithin = 3 * time.Millisecond // from the end of one chunk's save to the next chunk
	smallChunk   = 500
)

// ReadLog copies the source's log into the spool until the reader must start again, and is called in a loop by every
// process. It only pauses if another process reads, or the hub uses triggers. It calls working once the log flows.
func (h *Hub) ReadLog(ctx context.Context, working func()) error {
	log, ok := h.source.(source.LogReader)
	if !ok {
		<-ctx.Done()
		return nil
	}
	head, _, _ := h.cachedHead(ctx, storePoll) // Due reports a store that is down
	if !head.ReadsLog {
		return sleep.Tick(ctx, storePoll, nil)
	}
	// The reader's state is read before the catalog, so a revision that the catalog lacks has fenced it.
	reader, err := h.site.Spool().Reader(ctx)
	if err != nil {
		return err
	}
	head, catalog, err := h.Current(ctx)
	if err != nil || !head.ReadsLog {
		return err
	}
	err = source.ErrLogLost
	if !reader.Lost {
		session := &logSession{hub: h, log: log, reader: reader, saved: reader.Position, working: working}
		err = session.run(ctx, catalog.Entities)
		reader = session.reader
	}
	if errors.Is(err, source.ErrLogLost) {
		err = h.restartLog(ctx, log, catalog, reader, err)
	}
	switch {
	case errors.Is(err, source.ErrLogBusy):
		return sleep.For(ctx, takeOverPoll)
	case errors.Is(err, store.ErrReaderReplaced), errors.Is(err, store.ErrConflict):
		return sleep.For(ctx, quietPoll) // the server needs a moment to see that this reader has gone
	}
	return err
}

// restartLog takes a new origin and resyncs every entity, unless another process has done so. It excludes an apply,
// which may be dropping the slot that LogOrigin would make again.
func (h *Hub) restartLog(ctx context.Context, log source.LogReader, catalog *Catalog, lost store.LogReader, cause error) error {
	return h.site.Revisions().Exclusively(ctx, catalog.Revision, func() error {
		reader, err := h.site.Spool().Reader(ctx)
		if err != nil {
			return err
		}
		if reader.Run != lost.Run || reader.Turn != lost.Turn { // another reader may have let the server discard the log
			return store.ErrReaderReplaced
		}
		if !reader.Lost {
			// Until there is a new origin, nobody may compare the old offset with the server's.
			reader, err = h.site.Spool().Lose(ctx, reader)
			if err != nil {
				return err
			}
		}
		origin, err := log.LogOrigin(ctx)
		if err != nil {
			return err
		}
		if err := h.site.Spool().Restart(ctx, reader, origin, catalog.Entities); err != nil {
			return err
		}
		slog.WarnContext(ctx, "reading every entity again, and the source's log from its end", "hub", catalog.Name, "cause", cause)
		return sleep.For(ctx, quietPoll) // a source that keeps losing its log must not make this spin
	})
}

// logSession is one call of a source's ReadLog.
type logSession struct {
	hub     *Hub
	log     source.LogReader
	working func()
	flowing atomic.Bool

	reader  store.LogReader    // its position includes the empty chunks that were not saved
	saved   source.LogPosition // as in the store
	savedAt time.Time
	readyAt time.Time // when the last save of changes returned
}

func (s *logSession) run(ctx context.Context, entities []source.Entity) error {
	reading, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop(nil)
	defer s.hub.reading.set(logProgress{})

	run := s.reader.Run
	watcher.Go(func() { stop(s.watch(reading, run)) })
	err := s.log.ReadLog(reading, entities, s.reader.Position, func(chunk source.LogChunk) (bool, error) {
		durable, err := s.save(reading, chunk)
		if err != nil {
			stop(err)
		}
		return durable, err
	})
	if reading.Err() != nil {
		return context.Cause(reading)
	}
	return err
}

// watch returns once the reader's run has ended, or the store has lost one of its saves.
// It also nudges a log that is quiet from the start, to learn that it flows.
func (s *logSession) watch(ctx context.Context, run string) error {
	for {
		if err := sleep.For(ctx, storePoll); err != nil {
			return err
		}
		progress, _ := s.hub.reading.get()
		head, err := s.hub.Head(ctx)
		if err != nil {
			return err
		}
		if head.ReaderRun != run || head.ReaderTurn < progress.turn {
			return store.ErrReaderReplaced
		}
		if !s.flowing.Load() {
			_ = s.log.NudgeLog(ctx) // ReadLog reports a source that is down
		}
	}
}

// save spools a chunk. Most empty ones are only remembered, since a store in the source's server moves the log with each save.
func (s *logSession) save(ctx context.Context, chunk source.LogChunk) (durable bool, err error) {
	steady := time.Since(s.readyAt) < steadyWithin
	fell := chunk.Through.Offset < s.saved.Offset // after a failover, the stored offset would seem to be far ahead
	if len(chunk.Changes) > 0 || chunk.Nudged || fell || time.Since(s.savedAt) >= quietSave {
		saving, stop := context.WithTimeout(ctx, spoolTimeout)
		defer stop()
		s.reader, err = s.hub.site.Spool().Save(saving, s.reader, chunk)
		if err != nil {
			return false, err
		}
		s.saved = chunk.Through
		s.savedAt = time.Now()
	}
	s.reader.Position = chunk.Through
	s.hub.reading.set(logProgress{run: s.reader.Run, turn: s.reader.Turn, spooled: s.reader.Spooled, through: chunk.Through.Offset})
	if len(chunk.Changes) > 0 {
		s.hub.wakeDue()
		if steady && len(chunk.Changes) < smallChunk && !chunk.Nudged {
			s.hub.reading.pause(ctx)
		}
		s.readyAt = time.Now()
	}
	if !s.flowing.Load() {
		s.flowing.Store(true)
		s.working()
	}
	return s.saved == chunk.Through, nil
}
