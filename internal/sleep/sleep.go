// Package sleep waits in a way that a context can cut short.
package sleep

import (
	"context"
	"time"
)

// For waits for a duration, or until the context ends. It returns the context's error.
func For(ctx context.Context, d time.Duration) error { return OrWake(ctx, d, nil) }

// OrWake is For, but it also returns as soon as wake is ready.
func OrWake(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Tick is OrWake until the clock's next multiple of an interval. Loops that poll with it wake together, which costs far less
// than waking one by one. It may return at once, so it is no pause after work.
func Tick(ctx context.Context, interval time.Duration, wake <-chan struct{}) error {
	return OrWake(ctx, UntilTick(interval), wake)
}

// UntilTick returns the time until the clock's next multiple of an interval.
func UntilTick(interval time.Duration) time.Duration {
	return interval - time.Duration(time.Now().UnixNano())%interval
}
