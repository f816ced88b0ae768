package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
)

const (
	longPoll       = 10 * time.Second
	barrierTimeout = 2 * time.Second
	catchUpPoll    = 25 * time.Millisecond
	sweepPage      = 10_000
)

// state is how far the copy has come.
type state struct {
	View    string `json:"view"` // what it has been following
	Cursor  string `json:"cursor"`
	Loading bool   `json:"loading"`
	Sweep   int64  `json:"sweep"`   // until the sweep is done, the last sequence number before the latest load
	Cleared bool   `json:"cleared"` // the load is complete, so the sweep may run
}

func encode[T any](v T) string {
	text, _ := json.Marshal(v) // numbers, and strings that have been JSON before
	return string(text)
}

func (r *Relay) state(ctx context.Context) (head store.MirrorHead, view wire.View, s state, err error) {
	head, err = r.mirror.Head(ctx)
	if err != nil {
		return head, view, s, err
	}
	err = errors.Join(json.Unmarshal([]byte(head.View), &view), json.Unmarshal([]byte(head.State), &s))
	return head, view, s, err
}

// Pull takes the copy one step further, and waits some seconds if there is nothing to take. Any
// number of processes may pull; only one of them commits each step.
func (r *Relay) Pull(ctx context.Context) error {
	head, view, s, err := r.state(ctx)
	switch {
	case err != nil:
		return err
	case s.View != head.View:
		return r.reload(ctx, head, wire.Reload(s.Cursor))
	case s.Cleared:
		upTo := s.Sweep
		s.Sweep = 0
		s.Cleared = false
		return r.mirror.Sweep(ctx, head, upTo, sweepPage, encode(s))
	}
	if s.Cursor == "" {
		if _, err := r.followed(ctx); err != nil {
			return err
		}
	}

	// A hub that is itself still loading has not sent all its records yet, so a sweep waits for its barrier.
	q := wire.Query{View: view, Cursor: s.Cursor, Wait: longPoll, Report: wire.Report{Consumer: r.name}}
	barrierPassed := false
	if s.Sweep > 0 && !s.Loading {
		barrierCtx, stop := context.WithTimeout(ctx, barrierTimeout)
		_, err := r.upstream.Barrier(barrierCtx, view)
		if _, stalled := errors.AsType[*wire.StalledError](err); stalled {
			<-barrierCtx.Done() // the answer came at once, and the next Pull asks again without a pause
		}
		stop()
		barrierPassed = err == nil
		q.Wait = 0
	}
	d, err := client.Fetch(ctx, r.upstream, q)
	switch {
	case errors.Is(err, wire.ErrGone):
		return r.reload(ctx, head, wire.Restart(s.Cursor))
	case err != nil:
		return err
	case !s.Loading && slices.ContainsFunc(d.Messages, func(m wire.Message) bool { return m.BatchID == "" }):
		// A catch-up from the hub's records leaves out the moves within the scope, which consumers of a
		// part of it need to hear of. So everything is loaded again, with the events that were missed.
		return r.reload(ctx, head, wire.Reload(s.Cursor))
	}
	next := s
	next.Cursor = d.Cursor
	next.Loading = d.Loading
	next.Cleared = barrierPassed && d.CaughtUp
	if next == s {
		return nil
	}
	return r.mirror.Write(ctx, head, encode(next), rowsOf(d.Messages))
}

// startEvents fixes a new relay's place among events, so that it gets all from now on, however late it runs.
func (r *Relay) startEvents(ctx context.Context) error {
	head, view, s, err := r.state(ctx)
	if err != nil || s != (state{}) {
		return err
	}
	latest, err := r.upstream.Page(ctx, wire.Query{View: view, Since: time.Now().AddDate(1, 0, 0)})
	if err != nil {
		return err
	}
	return r.mirror.Write(ctx, head, encode(state{Cursor: latest.Cursor}), nil)
}

// reload starts a load at a cursor, and schedules a sweep of the records that the load does not write.
func (r *Relay) reload(ctx context.Context, head store.MirrorHead, cursor string) error {
	return r.mirror.Write(ctx, head, encode(state{View: head.View, Cursor: cursor, Loading: true, Sweep: head.Sequence}), nil)
}

func rowsOf(messages []wire.Message) (rows []store.MirrorRow) {
	for _, m := range messages {
		for _, e := range m.Entries {
			row := store.MirrorRow{
				Type: e.Type, Transient: e.Op.Removes() || e.Op == wire.Event, Entity: m.Entity, Key: e.Key.String(), Scope: m.Scope,
				Schema: m.Schema, Data: e.Data, Old: e.Old,
			}
			if !e.Expires.IsZero() {
				row.Expires = new(e.Expires)
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// CatchUp returns once the copy holds all that was committed at the first hub of the chain before the call.
func (r *Relay) CatchUp(ctx context.Context, entities []string) error {
	if _, err := r.followed(ctx); err != nil { // hubs in a loop would wait for each other's barriers for ever
		return err
	}
	barrier, err := r.upstream.Barrier(ctx, wire.View{Scope: r.follow.Scope, Entities: entities})
	if err != nil {
		return err
	}
	checkedState := "" // the last state that was found to be behind the barrier
	for {
		head, view, s, err := r.state(ctx)
		if err != nil {
			return err
		}
		loaded := s.View == head.View && !s.Loading && s.Sweep == 0
		if loaded && head.State != checkedState {
			lag, err := client.Peek(ctx, r.upstream, view, s.Cursor)
			if err != nil || lag.Reached(barrier.Batch) {
				return err
			}
			checkedState = head.State
		}
		if err := sleep.For(ctx, catchUpPoll); err != nil {
			return err
		}
	}
}
