package hub

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// The source is polled often just after a change, when another is likely, and less as it stays quiet.
const (
	busyPoll  = 5 * time.Millisecond
	quietPoll = 50 * time.Millisecond
	storePoll = 500 * time.Millisecond
)

// LargeBatch is the number of changes or records from which a batch counts as large.
const LargeBatch = 2000

// NextBatch is a batch for which there is work. The zero value says that there is none.
type NextBatch struct {
	Number int64
	Large  bool // it has many changes, or pending work such as the pages of a resync
}

// Due waits until there is work for the next batch, or the timeout has passed. lastBusy is when there last was work.
func (h *Hub) Due(ctx context.Context, lastBusy time.Time, timeout time.Duration) (NextBatch, error) {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		next, err := h.findWork(ctx)
		if err != nil || next.Number > 0 {
			return next, err
		}
		interval := min(max(time.Since(lastBusy)/50, busyPoll), quietPoll)
		if interval == quietPoll {
			interval = sleep.UntilTick(quietPoll) // a process's quiet hubs wake together
		}
		if err := sleep.OrWake(ctx, interval, h.spooled); err != nil {
			return NextBatch{}, err
		}
	}
	return NextBatch{}, nil
}

func (h *Hub) wakeDue() {
	select {
	case h.spooled <- struct{}{}:
	default:
	}
}

// recentHead returns a head that counts all that this process has spooled.
func (h *Hub) recentHead(ctx context.Context) (store.Head, error) {
	head, _, err := h.cachedHead(ctx, storePoll)
	progress, _ := h.reading.get()
	if err != nil || progress.spooled <= head.Spooled {
		return head, err
	}
	return h.Head(ctx)
}

func (h *Hub) findWork(ctx context.Context) (NextBatch, error) {
	head, err := h.recentHead(ctx)
	if err != nil {
		return NextBatch{}, err
	}
	if head.HasPending || head.HasReleasedEvents {
		return NextBatch{Number: head.Batch + 1, Large: head.HasPending}, nil
	}
	if head.Unscanned > 0 {
		return h.nextAfter(ctx, head, head.Unscanned >= LargeBatch)
	}
	backlog, err := h.source.Backlog(ctx, head.Position, 1) // the cheapest question, as most polls find nothing
	if backlog.Changes > 0 {
		backlog, err = h.source.Backlog(ctx, head.Position, LargeBatch)
	}
	if err == nil && backlog.Changes == 0 {
		due, err := h.spoolIsDue(ctx, head)
		if err != nil || !due {
			return NextBatch{}, err
		}
	}
	if err != nil && !errors.Is(err, source.ErrRewound) { // a rewind is work too: it opens a new epoch
		return NextBatch{}, err
	}
	return h.nextAfter(ctx, head, backlog.Changes >= LargeBatch)
}

// nextAfter returns the batch after a head, or none if it has been made. The head may be half a second old.
func (h *Hub) nextAfter(ctx context.Context, head store.Head, large bool) (NextBatch, error) {
	latest, err := h.Head(ctx)
	if err != nil || latest.BatchID != head.BatchID {
		return NextBatch{}, err
	}
	return NextBatch{Number: head.Batch + 1, Large: large}, nil
}

// Overdue returns the head's number if some batch has waited longer than the timeout to be published or marked notified.
// Running the head's workflow again makes up for any workflow that was lost or terminated.
// Otherwise it retries the rversions that are still to be acknowledged, and returns 0.
func (h *Hub) Overdue(ctx context.Context, timeout time.Duration) (int64, error) {
	head, err := h.Head(ctx)
	if err != nil {
		return 0, err
	}
	oldest, err := h.site.Log().FirstUnnotified(ctx, head.Batch)
	allNotified := errors.Is(err, wire.ErrNotFound)
	if err != nil && !allNotified {
		return 0, err
	}
	if !allNotified && time.Since(oldest.LoggedAt) >= timeout {
		return head.Batch, nil
	}
	_, err = h.Acknowledge(ctx, head.Batch)
	return 0, err
}
