package sourcetest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
)

const (
	logTimeout = 30 * time.Second
	logPoll    = 2 * time.Millisecond
)

// spool keeps in memory what a hub keeps of the log in its store.
type spool struct {
	mu      sync.Mutex
	chunks  []source.LogChunk // those with changes that are yet to be taken
	through source.LogPosition
	failure error // why the reader has ended

	stop func()
}

// FromLog reports whether the rig's capture is the log.
func (r *Rig) FromLog() bool { return r.Engine.Capture == config.CaptureLog }

// Log returns the source as the reader of its log.
func (r *Rig) Log() source.LogReader {
	r.T.Helper()
	reader, ok := r.Source.(source.LogReader)
	require.True(r.T, ok, "the source reads no log")
	return reader
}

// StopReading ends the rig's reader, so that a test can call ReadLog itself. It returns how far the log has been read.
func (r *Rig) StopReading() source.LogPosition {
	if r.spool == nil {
		return source.LogPosition{}
	}
	r.spool.stop()
	return r.spool.through
}

// ResumeReading starts the rig's reader again where it was, for the rig's present entities.
func (r *Rig) ResumeReading() {
	if r.spool == nil {
		return
	}
	r.StopReading()
	ctx, cancel := context.WithCancel(r.T.Context())
	var running sync.WaitGroup
	s, reader, entities := r.spool, r.Log(), r.Entities
	s.failure = nil
	s.stop = func() {
		cancel()
		running.Wait()
	}
	r.T.Cleanup(s.stop)
	running.Go(func() { s.fill(ctx, reader, entities) })
}

func (r *Rig) startLogOver() {
	r.T.Helper()
	r.StopReading()
	origin, err := r.Log().LogOrigin(r.T.Context())
	require.NoError(r.T, err)
	r.spool = &spool{through: origin, stop: func() {}}
	r.ResumeReading()
}

// fill reads until the context ends or the reader fails. The server may take a moment to let go of an earlier reader.
func (s *spool) fill(ctx context.Context, reader source.LogReader, entities []source.Entity) {
	err := reader.ReadLog(ctx, entities, s.through, s.save)
	for errors.Is(err, source.ErrLogBusy) && sleep.For(ctx, 10*logPoll) == nil {
		err = reader.ReadLog(ctx, entities, s.through, s.save)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = errors.Join(errors.New("the reader has ended"), err)
}

func (s *spool) save(chunk source.LogChunk) (durable bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if chunk.Through.Offset < s.through.Offset {
		return false, errors.New("the position has gone back")
	}
	s.through = chunk.Through
	if len(chunk.Changes) > 0 {
		s.chunks = append(s.chunks, chunk)
	}
	return true, nil
}

// await waits until the log has been read through an end, and returns the chunks that wait.
func (s *spool) await(
	ctx context.Context, reader source.LogReader, logEnd func(context.Context) (source.LogOffset, error),
) ([]source.LogChunk, error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	end, err := logEnd(ctx)
	if err != nil {
		return nil, err
	}
	for polls := 0; ; polls++ {
		s.mu.Lock()
		chunks, reached, failure := slices.Clone(s.chunks), s.through.Offset >= end, s.failure
		s.mu.Unlock()
		if reached {
			return chunks, nil
		}
		if failure != nil {
			return nil, failure
		}
		if polls == 1 { // one nudge must be enough
			if err := reader.NudgeLog(ctx); err != nil {
				return nil, err
			}
		}
		if err := sleep.For(ctx, logPoll); err != nil {
			return nil, errors.New("the reader does not reach the end of the log")
		}
	}
}

// drop forgets the first changes.
func (s *spool) drop(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for count > 0 {
		first := &s.chunks[0]
		n := min(count, len(first.Changes))
		first.Changes = first.Changes[n:]
		count -= n
		if len(first.Changes) == 0 {
			s.chunks = s.chunks[1:]
		}
	}
}

// spooled counts the changes that wait, once every earlier commit has been read.
func (r *Rig) spooled() (count int, err error) {
	if r.spool == nil {
		return 0, nil
	}
	chunks, err := r.spool.await(r.T.Context(), r.Log(), r.Log().LogEnd)
	for _, chunk := range chunks {
		count += len(chunk.Changes)
	}
	return count, err
}

// addSpooled adds the changes that a snapshot shows, up to a total of limit, and returns how many it has taken from the spool.
func (r *Rig) addSpooled(changes *source.Changes, snap source.Snapshot, limit int) (taken int) {
	r.T.Helper()
	if r.spool == nil {
		return 0
	}
	view, ok := snap.(source.LogSnapshot)
	require.True(r.T, ok, "the snapshot knows no log")
	chunks, err := r.spool.await(r.T.Context(), r.Log(), view.LogEnd)
	require.NoError(r.T, err)
	for _, chunk := range chunks {
		shown, err := view.Shows(r.T.Context(), chunk.Fence)
		require.NoError(r.T, err)
		if !shown {
			changes.Drained = false
			break
		}
		if changes.Oldest.IsZero() {
			changes.Oldest = chunk.Oldest
		}
		n := min(len(chunk.Changes), limit-len(changes.List))
		changes.List = append(changes.List, chunk.Changes[:n]...)
		taken += n
		if n < len(chunk.Changes) {
			changes.Drained = false
			break
		}
	}
	return taken
}

// inWorkTable returns how many rows of the work table a number of changes to captured tables leave.
func (r *Rig) inWorkTable(changes int) int {
	if r.FromLog() {
		return 0
	}
	return changes
}
