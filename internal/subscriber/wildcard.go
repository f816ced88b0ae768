package subscriber

import (
	"context"
	"log/slog"
	"time"
)

// emptyHubPause is how often a subscriber that has no entity yet asks its hub for one.
const emptyHubPause = 2 * time.Second

// expand takes up the hub's current entities for a wildcard rule, and reports whether they have changed.
func (f *follower) expand(ctx context.Context) (changed bool, err error) {
	current, err := f.Engine.Current(ctx)
	if err != nil || current == f.Engine {
		return false, err
	}
	slog.InfoContext(ctx, "the subscriber reads a new set of entities", "role", current.Def.Name, "entities", len(current.Reads().Entities))
	f.Engine = current
	f.closeStream()
	f.barrierOfSweep = nil
	f.reviewAt = time.Time{}
	return true, nil
}

// expandIfDue asks for the hub's entities when the stream is about to be opened, or its last page said that they may have changed.
func (f *follower) expandIfDue(ctx context.Context) error {
	if f.stream != nil {
		if f.stream.Setup() == f.setup {
			return nil
		}
		if f.setup != "" {
			f.reviewAt = time.Time{} // a shape may have changed
		}
		f.setup = f.stream.Setup()
	}
	_, err := f.expand(ctx)
	return err
}
