package health

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/sleep"
)

const retryPause = time.Second

// Repeat calls step until the context ends, noting each outcome and pausing after a failure.
func (b *Board) Repeat(ctx context.Context, role, name string, step func(context.Context) error) {
	for ctx.Err() == nil {
		b.RetryUntilOK(ctx, role, name, step)
	}
}

// RetryUntilOK calls step until it succeeds, noting each outcome. It returns false if the context ends first.
func (b *Board) RetryUntilOK(ctx context.Context, role, name string, step func(context.Context) error) bool {
	for ctx.Err() == nil {
		err := step(ctx)
		b.Note(ctx, role, name, err)
		if err == nil {
			return true
		}
		_ = sleep.For(ctx, retryPause) // the loop checks the context
	}
	return false
}
