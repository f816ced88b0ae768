package apply

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// Lag tells what the hub has for a subscriber past its cursor.
type Lag struct {
	Loading bool      // a load is under way or due
	Through int64     // the last batch before the first that has something for it
	Since   time.Time // when that one was made; zero if there is none
}

// Lag asks the feed what follows a state. It needs nothing of the target.
func (e *Engine) Lag(ctx context.Context, s State) (Lag, error) {
	if s.Outdated || s.Loading {
		return Lag{Loading: true}, nil
	}
	for q := (wire.Query{View: e.Reads(), Cursor: s.Cursor, Limit: 1}); ; {
		page, err := e.Feed.Page(ctx, q)
		if page.Loading || errors.Is(err, wire.ErrGone) || len(page.Messages) > 0 && page.Made.IsZero() {
			return Lag{Loading: true}, nil
		}
		switch {
		case err != nil:
			return Lag{}, err
		case len(page.Messages) > 0:
			next, err := wire.ParseMessage(page.Messages[0])
			return Lag{Through: next.Batch - 1, Since: page.Made}, err
		case page.CaughtUp:
			cursor, err := wire.ParseCursor(page.Cursor)
			return Lag{Through: cursor.Batch}, err
		}
		q.Cursor = page.Cursor
	}
}

// Reached reports whether the subscriber has applied or parked all that the hub has for it up to a batch.
func (e *Engine) Reached(ctx context.Context, s State, batch int64) (bool, error) {
	lag, err := e.Lag(ctx, s)
	return err == nil && !lag.Loading && (lag.Through >= batch || lag.Since.IsZero()), err
}

// Reads returns the subscriber's scope and entities, in the order of its rules.
func (e *Engine) Reads() wire.View {
	view, seen := wire.View{Scope: e.Def.Scope}, map[string]bool{}
	for _, r := range e.Def.Rules {
		if !seen[r.Entity] {
			seen[r.Entity], view.Entities = true, append(view.Entities, r.Entity)
		}
	}
	return view
}
