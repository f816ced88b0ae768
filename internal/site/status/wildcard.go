package status

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// entitiesPoll is how often a wait asks whether a wildcard rule has come to stand for other entities.
const entitiesPoll = time.Second

// withCurrentEntities runs a wait, and runs it again if the entities of a wildcard rule have changed meanwhile.
// The wait's own barrier is what makes the hub take up a table that was created before it.
func withCurrentEntities(ctx context.Context, e *writer.Engine, wait func(context.Context, *writer.Engine) error) error {
	if !e.Declared.HasWildcard() {
		return wait(ctx, e)
	}
	for {
		waiting, stop := context.WithCancel(ctx)
		go cancelOnChange(waiting, e, stop)
		outcome := wait(waiting, e)
		interrupted := waiting.Err() != nil
		stop()
		if ctx.Err() != nil {
			return outcome
		}
		var current *writer.Engine
		err := pollUntil(ctx, func() (_ bool, err error) {
			current, err = e.Current(ctx)
			return err == nil, err
		})
		if err != nil {
			return err
		}
		if current == e && !interrupted {
			return outcome
		}
		e = current
	}
}

func cancelOnChange(ctx context.Context, e *writer.Engine, cancel func()) {
	for sleep.For(ctx, entitiesPoll) == nil {
		current, err := e.Current(ctx)
		if err == nil && current != e {
			cancel()
		}
	}
}
