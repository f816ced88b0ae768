package writer

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/target"
)

// Start begins a new subscriber's first load at the hub's present batch, and does nothing for any other.
func (e *Engine) Start(ctx context.Context) error {
	state, err := e.State(ctx)
	if err == nil && state.Generation == 0 {
		err = e.Reload(ctx, state)
	}
	if errors.Is(err, target.ErrStale) {
		return nil
	}
	return err
}

// loadCursor returns the cursor that starts a load. No load brings back the events that a subscriber
// has yet to get, so one that reads events keeps its place among them.
func (w *work) loadCursor(ctx context.Context) (string, error) {
	if len(w.plan.events) == 0 {
		return "", nil
	}
	feed, view := w.engine.Feed, w.engine.Reads()
	if reload := wire.Reload(w.state.Cursor); reload != "" {
		_, err := feed.Page(ctx, wire.Query{View: view, Cursor: reload, Limit: 1})
		if !errors.Is(err, wire.ErrGone) {
			return reload, err
		}
	}
	head, err := feed.Page(ctx, wire.Query{View: view, Since: time.Now().AddDate(1, 0, 0)})
	if err != nil {
		return "", err
	}
	cursor, err := wire.ParseCursor(head.Cursor)
	cursor.Load = &wire.Load{Since: -1}
	if w.engine.Def.PastEvents && w.state.Generation == 1 {
		cursor.Load.Since = 0
	}
	return cursor.String(), err
}

func (w *work) countEvent(it *item) {
	var outcome store.EventOutcome
	switch {
	case it.refusal != nil && it.old.parkedIn == notParked:
		outcome = store.Parked
	case it.refusal == nil && len(it.rows) > 0:
		outcome = store.Delivered
	case it.refusal == nil && it.expired():
		outcome = store.Expired
	default:
		return
	}
	if w.result.Events == nil {
		w.result.Events = &store.EventTally{}
	}
	w.result.Events.Add(it.entity, it.new.scope, outcome, 1)
}
