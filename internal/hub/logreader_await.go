package hub

import (
	"context"
	"sync"
	"time"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const (
	logWait    = 500 * time.Millisecond // for the reader to pass an offset, before the caller goes on without that
	nudgeAfter = 2 * time.Millisecond   // a reader in this process usually passes an offset unasked by then
)

// logProgress is how far this process's reader has come. Every change before through is in the store. It is zero if
// the process does not read.
type logProgress struct {
	run     string
	turn    int64
	spooled int64
	through source.LogOffset
}

// reading shares the reader's progress with the rest of its process.
type reading struct {
	mu       sync.Mutex
	progress logProgress
	moved    chan struct{} // closed when the progress changes; nil until someone asks for it
	waiters  int           // the calls of awaitOffset under way
	resume   chan struct{} // closed to end the reader's pause
}

// pause lets changes gather, unless someone waits for the reader.
func (r *reading) pause(ctx context.Context) {
	r.mu.Lock()
	waited := r.waiters > 0
	resume := make(chan struct{})
	r.resume = resume
	r.mu.Unlock()
	if !waited {
		_ = sleep.OrWake(ctx, gatherPause, resume) // the reader sees for itself that its context has ended
	}
}

// hurry keeps the reader from pausing until done is called.
func (r *reading) hurry() (done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiters++
	if r.resume != nil {
		close(r.resume)
		r.resume = nil
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.waiters--
	}
}

func (r *reading) set(progress logProgress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress = progress
	if r.moved != nil {
		close(r.moved)
		r.moved = nil
	}
}

func (r *reading) get() (logProgress, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.moved == nil {
		r.moved = make(chan struct{})
	}
	return r.progress, r.moved
}

// awaitOffset waits up to logWait until the spool has had every change before an offset, and reports whether it has.
// The head must be older than the offset.
func (h *Hub) awaitOffset(ctx context.Context, log source.LogReader, head store.Head, end source.LogOffset) (bool, error) {
	done := h.reading.hurry()
	defer done()
	began := time.Now()
	run := head.ReaderRun
	nudged := false
	polledAt := began
	for head.ReaderRun == run {
		progress, moved := h.reading.get()
		local := progress.run == run
		if head.ReadThrough >= end || local && progress.through >= end {
			return true, nil
		}
		waited := time.Since(began)
		if waited >= logWait {
			break
		}
		if !nudged && (!local || waited >= nudgeAfter) {
			nudged = true
			if err := h.nudge(ctx, log); err != nil {
				return false, err
			}
			continue
		}
		if err := sleep.OrWake(ctx, max(waited/4, nudgeAfter), moved); err != nil {
			return false, err
		}
		if local && time.Since(polledAt) < quietPoll {
			continue
		}
		polledAt = time.Now()
		var err error
		head, err = h.Head(ctx)
		if err != nil {
			return false, err
		}
	}
	return false, nil
}

// nudge gives up quietly on a write that waits, as one does for a standby that is absent.
func (h *Hub) nudge(ctx context.Context, log source.LogReader) error {
	nudging, stop := context.WithTimeout(ctx, logWait)
	defer stop()
	err := log.NudgeLog(nudging)
	if nudging.Err() != nil {
		return ctx.Err()
	}
	return err
}

// logCaughtUp waits briefly until the spool has had every change committed before the call, and reports whether it has.
func (h *Hub) logCaughtUp(ctx context.Context, head store.Head) (bool, error) {
	log, ok := h.source.(source.LogReader)
	if !ok || !head.ReadsLog {
		return true, nil
	}
	end, err := log.LogEnd(ctx)
	if err != nil || head.ReadThrough > end { // the reader has yet to notice a failover or a restore
		return false, err
	}
	return h.awaitOffset(ctx, log, head, end)
}

// awaitLog returns once the spool has had every change committed before the call, or a resync stands for those that are lost.
func (h *Hub) awaitLog(ctx context.Context) error {
	log, ok := h.source.(source.LogReader)
	if !ok {
		return nil
	}
	var run string
	var end source.LogOffset
	for {
		head, err := h.Head(ctx)
		if err != nil || !head.ReadsLog {
			return err
		}
		if head.ReaderRun != run { // the offsets of two runs may not compare
			run = head.ReaderRun
			end, err = log.LogEnd(ctx)
			if err != nil {
				return err
			}
			if head.ReadThrough > end { // the reader has yet to notice a failover or a restore
				run = ""
				if err := sleep.For(ctx, quietPoll); err != nil {
					return err
				}
				continue
			}
		}
		passed, err := h.awaitOffset(ctx, log, head, end)
		if err != nil || passed {
			return err
		}
	}
}
