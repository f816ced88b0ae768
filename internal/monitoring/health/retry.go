package health

import (
	"context"
	"time"
)

const retryPause = time.Second

// Repeat calls step until the context ends, noting each outcome and pausing after a failure.
func (b *Board) Repeat(ctx context.Context, role, name string, step func(context.Context) error) {
	for b.RetryUntilOK(ctx, role, name, step) {
	}
}

// RetryUntilOK calls step until it succeeds, noting each outcome. It returns false if the context ends first.
func (b *Board) RetryUntilOK(ctx context.Context, role, name string, step func(context.Context) error) bool {
	for ctx.Err() == nil {
		err := step(ctx)
		if b.Note(ctx, role, name, err); err == nil {
			return true
		}
		Pause(ctx, retryPause)
	}
	return false
}

// Pause waits for a time, or until the context ends.
func Pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
