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
	e, err := e.Current(ctx)
	if err != nil || e.Idle() {
		return err
	}
	state, err := e.State(ctx)
	if err != nil || state.Generation > 0 {
		return err
	}
	err = e.Reload(ctx, state)
	if errors.Is(err, target.ErrStale) { // another process has started it
		return nil
	}
	return err
}

// loadCursor returns the cursor that starts a load. A load sends only records, so for a subscriber that reads
// events the cursor keeps its position in the event stream. Without a valid position it starts at the hub's head.
func (st *step) loadCursor(ctx context.Context, from string, pastEvents bool) (string, error) {
	if len(st.plan.events) == 0 {
		return "", nil
	}
	feed, view := st.engine.Feed, st.engine.Reads()
	if reload := wire.Reload(from); reload != "" {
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
	if pastEvents {
		cursor.Load.Since = 0
	}
	return cursor.String(), err
}

func (st *step) countEvent(rec *record) {
	var outcome store.EventOutcome
	switch {
	case rec.refusal != nil && rec.stored.parkedIn == notParked:
		outcome = store.Parked
	case rec.refusal == nil && len(rec.rows) > 0:
		outcome = store.Delivered
	case rec.refusal == nil && rec.expired():
		outcome = store.Expired
	default:
		return
	}
	if st.result.Events == nil {
		st.result.Events = &store.EventTally{}
	}
	st.result.Events.Add(rec.entity, rec.incoming.scope, outcome, 1)
}
