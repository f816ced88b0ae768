package hub

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// While Transform commits a batch that leaves a backlog or a load unfinished, the next one is read ahead, on a guess of what
// the store will then hold. Scan takes that stage only if the guess was right and a new scan would find no other changes.

const readAheadTimeout = 10 * time.Minute

// errUncommitted ends a scan ahead that needs the records which the batch before it is still writing.
var errUncommitted = errors.New("the previous batch is not in the store yet")

// readAhead is the scan of a batch whose predecessor was not in the log when it began.
type readAhead struct {
	head   store.Head // the guess, with due
	due    []store.Pending
	cancel context.CancelFunc
	done   chan struct{}
	stage  *stage // set before done is closed; nil if the scan failed
}

// startReadAhead begins to scan the batch after a stage, if one is sure to follow.
func (h *Hub) startReadAhead(ctx context.Context, s *stage) {
	_, scansAhead := h.source.(source.AheadScanner)
	if !scansAhead || !s.leavesPredictableWork() {
		return
	}
	ahead := &readAhead{head: s.After, due: s.Pending.Advanced, done: make(chan struct{})}
	ahead.head.Batch++
	ahead.head.BatchID = s.ID
	ahead.head.Position = s.Position
	ctx, ahead.cancel = context.WithTimeout(context.WithoutCancel(ctx), readAheadTimeout)
	uncommitted := map[int32]bool{}
	for _, read := range s.Entities {
		uncommitted[read.Entity] = len(read.Records) > 0
	}
	h.ahead.Swap(ahead).stop()
	go func() {
		defer close(ahead.done)
		defer ahead.cancel()
		next, err := h.scanAfter(ctx, ahead.head, ahead.due, uncommitted)
		if err == nil { // otherwise Scan meets the error again, and reports it
			ahead.stage = next
		}
	}()
}

// leavesPredictableWork reports whether a stage leaves a backlog, or resyncs of a quiet source, and nothing else. Beside live
// changes, a stage that was read ahead would nearly always lack the latest.
func (s *stage) leavesPredictableWork() bool {
	usesStore := s.After.ReadsLog || s.After.HasSpooled() || s.After.HasReleasedEvents
	if usesStore || s.Rewound || len(s.Pending.Added) > 0 || len(s.Pending.Done) > len(s.Pending.Resynced) {
		return false
	}
	return !s.Drained || s.Changes == 0 && len(s.Pending.Advanced) > 0
}

// takeReadAhead returns the stage that was read ahead if it can stand for a scan that begins now, and otherwise nil.
func (h *Hub) takeReadAhead(ctx context.Context, head store.Head, due []store.Pending) *stage {
	ahead := h.ahead.Swap(nil)
	defer ahead.stop()
	if ahead == nil || !ahead.guessed(head, due) {
		return nil
	}
	select {
	case <-ahead.done:
	case <-ctx.Done():
		return nil
	}
	s := ahead.stage
	if s == nil {
		return nil
	}
	if s.Drained { // barriers take such a batch to have all that was committed before its predecessor was logged
		backlog, err := h.source.Backlog(ctx, s.Position, 1)
		if err != nil || backlog.Changes > 0 {
			return nil
		}
	}
	s.After = head
	return s
}

// guessed reports whether the store has come to be as the scan assumed.
func (a *readAhead) guessed(head store.Head, due []store.Pending) bool {
	sameHead := head.BatchID == a.head.BatchID && head.Revision == a.head.Revision &&
		slices.Equal(head.Suspended, a.head.Suspended) && slices.Equal(head.Resting, a.head.Resting)
	if !sameHead || head.ReadsLog || head.HasSpooled() || head.HasReleasedEvents || len(due) != len(a.due) {
		return false
	}
	for _, p := range due {
		assumed := slices.ContainsFunc(a.due, func(q store.Pending) bool { return q.ID == p.ID && bytes.Equal(q.Body, p.Body) })
		if !assumed {
			return false
		}
	}
	return true
}

// stop cancels the scan, if there is one.
func (a *readAhead) stop() {
	if a != nil {
		a.cancel()
	}
}

// dropReadAhead frees what was read ahead for a batch up to this number.
func (h *Hub) dropReadAhead(upTo int64) {
	if ahead := h.ahead.Load(); ahead != nil && ahead.head.Batch < upTo {
		h.ahead.CompareAndSwap(ahead, nil)
		ahead.stop()
	}
}

// Close cancels the reading that goes on between steps, which the source would wait for when it is closed.
func (h *Hub) Close() { h.ahead.Swap(nil).stop() }
