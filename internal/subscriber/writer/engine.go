// Package writer turns a hub's entries into a target's rows, the same way for every engine. All that
// a subscriber knows lives in its target, so any process may take the next step, and a step that
// repeats fails with target.ErrStale and changes nothing.
package writer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync/atomic"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/target"
)

// Engine applies one subscriber's rules to its target. It is safe for concurrent use.
type Engine struct {
	Def  config.Subscriber
	Feed client.Feed
	Home Home // set before the first call

	target target.Target
	rules  string // the fingerprint of the scope and the rules
	plan   atomic.Pointer[plan]

	identity atomic.Pointer[identity]
}

// New does not connect yet.
func New(def config.Subscriber, feed client.Feed, t target.Target) *Engine {
	return &Engine{Def: def, Feed: feed, target: t, rules: fingerprint(def)}
}

// Close closes the target.
func (e *Engine) Close() { e.target.Close() }

// fingerprint covers all that decides which rows a subscriber writes.
func fingerprint(def config.Subscriber) string {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%q", def.Scope)
	for _, r := range def.Rules {
		_, _ = fmt.Fprintf(sum, "\n%q %q %q %q %q %q", r.Entity, r.Table, r.Where, r.Each, r.Key, r.Delete)
		for _, columns := range [][]config.Column{r.Columns, r.Deleted} {
			for _, c := range columns {
				_, _ = fmt.Fprintf(sum, " %q %q", c.Name, c.Value)
			}
			_, _ = fmt.Fprint(sum, ";")
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// Result counts what a step did to records.
type Result struct {
	Written int `json:"written"`
	Removed int `json:"removed"`
	Parked  int `json:"parked"`

	Events *store.EventTally `json:"-"` // nil without events; it names scopes, so it stays out of histories
}

// Apply writes a delivery and moves the cursor, in one transaction where the target has them.
func (e *Engine) Apply(ctx context.Context, from State, d wire.Delivery) (Result, error) {
	w, err := e.begin(ctx, from)
	if err != nil {
		return Result{}, err
	}
	loaded := from.Loading && !d.Loading
	w.state.Cursor, w.state.Batch, w.state.Loading = d.Cursor, d.Batch, d.Loading
	w.addMessages(d.Messages)
	if len(w.items.list) > 0 && from.Conflicts > 0 { // what they lacked may be in this delivery
		if _, err := w.addParked(ctx, conflictBook, "", eagerRetries); err != nil {
			return Result{}, err
		}
	}
	return w.run(ctx, func() { w.state.Retry.after(w, loaded) })
}

// Reload makes the subscriber load its records afresh, and then sweep out the rows that the load did
// not mention. It serves a new subscriber, changed rules, and a cursor that the hub does not know.
func (e *Engine) Reload(ctx context.Context, from State) error {
	if err := e.admit(ctx, &from); err != nil {
		return err
	}
	from.Rules, from.Outdated = e.rules, false
	w, err := e.begin(ctx, from)
	if err != nil {
		return err
	}
	// Without transactions, a crash in the first page can leave a row whose record the next try does not mention.
	if w.state.Generation++; w.state.Generation > 1 || !e.target.Atomic() {
		w.state.Sweep = new(Place)
	}
	if w.state.Cursor, err = w.loadCursor(ctx); err != nil {
		return err
	}
	w.state.Batch, w.state.Loading = 0, true
	_, err = w.run(ctx, func() {})
	return err
}
