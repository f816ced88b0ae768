package hub

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// The source is polled often just after a change, when another is likely, and less as it stays quiet.
const (
	busyPoll  = 5 * time.Millisecond
	quietPoll = 50 * time.Millisecond
	storePoll = 500 * time.Millisecond
)

// Due returns the number of the next batch once there is work for it, or 0 if there is none within
// the given time. lastBusy is when there last was.
func (h *Hub) Due(ctx context.Context, lastBusy time.Time, within time.Duration) (int64, error) {
	for end := time.Now().Add(within); time.Now().Before(end); {
		head, _, err := h.recent(ctx, storePoll)
		if err != nil || head.HasPending || head.Releasing {
			return head.Batch + 1, err
		}
		backlog, err := h.source.Backlog(ctx, head.Position, 1)
		if backlog.Changes > 0 || errors.Is(err, source.ErrRewound) {
			// Another process may have taken them already.
			if now, err := h.Head(ctx); err != nil || now.BatchID == head.BatchID {
				return head.Batch + 1, err
			}
			continue
		}
		if err == nil {
			err = pause(ctx, min(max(time.Since(lastBusy)/50, busyPoll), quietPoll), nil)
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, nil
}

// Overdue returns the head if a batch has waited this long to be published or marked notified, and
// otherwise 0. Running the head's workflow again makes up for any that was lost or terminated.
func (h *Hub) Overdue(ctx context.Context, patience time.Duration) (int64, error) {
	head, err := h.Head(ctx)
	if err != nil {
		return 0, err
	}
	oldest, err := h.site.Log().Unnotified(ctx, head.Batch, false)
	if errors.Is(err, wire.ErrNotFound) || err == nil && time.Since(oldest.LoggedAt) < patience {
		_, err = h.Acknowledge(ctx, head.Batch)
		return 0, err
	}
	return head.Batch, err
}
