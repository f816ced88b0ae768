// Package writer turns a hub's entries into a target's rows, the same way for every kind of target.
//
// Everything that a subscriber knows is in its ledger, which the target stores beside the rows. A ledger has
// a checkpoint (State) and key-value entries in namespaces: the state of each record (recordState), the owners
// of shared rows (rowOwner) and the parked records (parkedEntry).
//
// A subscriber advances in numbered steps. A step writes rows, ledger entries and the next checkpoint. Any
// process may take the next step; a step that repeats fails with target.ErrStale and changes nothing.
// An entity that the target cannot take is set aside at its own cursor while the others flow (aside.go).
// To follow a delivery, read Engine.Apply, then step.go and write.go.
package writer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/target"
)

// Engine applies one subscriber's rules to its target. It is safe for concurrent use.
type Engine struct {
	Declared config.Subscriber // as the config has it
	Def      config.Subscriber // with ordinary rules in place of a wildcard rule; see For

	Feed    client.Feed
	Site    SiteInfo     // set before the first call
	Writers *WriterLists // may be replaced before the first call, by one that other engines share

	target      target.Target
	fingerprint string // of the scope and the rules
	plan        atomic.Pointer[plan]

	lastTies atomic.Pointer[ties] // of the latest plan that left out no entity
	reviewed atomic.Pointer[reviewed]
	refused  atomic.Pointer[map[string]error] // why the latest install could not alter a table
	unerased atomic.Pointer[map[string]error] // or erase its withheld values

	bulkRecords int          // the size from which a delivery makes a bulk step
	presumeFrom atomic.Int64 // in Unix milliseconds; no step presumes its records new before

	identity atomic.Pointer[identity]
	latest   *atomic.Pointer[Engine] // the last that For has made
	looping  *loopingRecords         // shared with those
}

// New returns an engine for a subscriber. It does not connect yet, so a wildcard rule stands for no entity.
func New(def config.Subscriber, feed client.Feed, t target.Target) *Engine {
	own := def.ExpandTo(nil)
	return &Engine{
		Declared: def, Def: own, Feed: feed, target: t, fingerprint: fingerprint(own), latest: new(atomic.Pointer[Engine]),
		looping: &loopingRecords{versions: map[RecordName]int64{}}, bulkRecords: defaultBulkRecords, Writers: new(WriterLists),
	}
}

// Close closes the target.
func (e *Engine) Close() { e.target.Close() }

// fingerprint hashes everything that decides which rows a subscriber writes. When it changes, Reload must come first.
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

// Atomic reports whether a step that is cut short leaves no trace in the target.
func (e *Engine) Atomic() bool { return e.target.Atomic() }

// Result counts what a step did to records.
type Result struct {
	Written int `json:"written"`
	Removed int `json:"removed"`
	Parked  int `json:"parked"`

	Events *store.EventTally `json:"-"` // nil without events; it names scopes, so it stays out of histories
}

// Apply writes a delivery and moves the cursor, in one transaction where the target has them.
func (e *Engine) Apply(ctx context.Context, from State, d wire.Delivery) (Result, error) {
	result, err := e.apply(ctx, from, d)
	if errors.Is(err, target.ErrExists) {
		return e.apply(ctx, from, d) // which now looks the records up
	}
	return result, err
}

func (e *Engine) apply(ctx context.Context, from State, d wire.Delivery) (Result, error) {
	st, err := e.begin(ctx, from)
	if err != nil {
		return Result{}, err
	}
	loadEnded := from.Loading && !d.Loading
	st.state.Cursor = d.Cursor
	st.state.Batch = d.Batch
	st.state.Loading = d.Loading
	st.state.Progress = from.Progress.after(d)
	st.addMessages(d.Messages, func(m wire.Message) bool { return !st.state.isAside(m.Entity) })
	// Records parked on a constraint are retried now, because the row that they need may be in this delivery.
	if len(st.records.list) > 0 && from.Conflicts > 0 {
		if _, err := st.addParked(ctx, conflictList, "", eagerRetries); err != nil {
			return Result{}, err
		}
	}
	st.bulk = st.isBulk(from, d)
	st.presumesNew = st.mayPresumeNew()
	result, err := st.run(ctx, func() { st.state.Retry.updateAfter(st, loadEnded) })
	if st.presumesNew && err != nil && !errors.Is(err, target.ErrStale) {
		e.presumeFrom.Store(time.Now().Add(presumptionPause).UnixMilli())
	}
	return result, err
}

// Reload makes the subscriber load its records afresh, and then sweep out the rows that the load did
// not mention. It serves a new subscriber, changed rules, and a cursor that the hub does not know.
// Under changed rules, the entities whose rules are the same go on without a load.
func (e *Engine) Reload(ctx context.Context, from State) error {
	// The hub is asked after the state was read, so the ledger never returns to an earlier set of entities.
	current, err := e.Current(ctx)
	if err != nil {
		return err
	}
	if current != e {
		return target.ErrStale
	}
	if err := e.checkRevision(ctx, &from); err != nil {
		return err
	}
	done, err := e.reloadChanged(ctx, from)
	if err != nil || done {
		return err
	}
	return e.reloadAll(ctx, from)
}

func (e *Engine) reloadAll(ctx context.Context, from State) error {
	from.Rules = e.fingerprint
	from.ValueFormat = valueFormat
	from.Outdated = false
	st, err := e.begin(ctx, from)
	if err != nil {
		return err
	}
	// A first load needs no sweep, except on a target without transactions. There a crash during the first
	// page can leave a row whose record is gone by the next attempt.
	for entity := range from.Reloads {
		st.state.Generation = max(st.state.Generation, from.GenerationOf(entity))
	}
	st.state.Generation++
	st.state.Reloads = nil
	st.state.RulesChanged = false
	st.state.SweepOnly = nil
	st.state.LoadStarted = time.Now().UnixMilli()
	if st.state.Generation > 1 || !e.target.Atomic() {
		st.state.Sweep = new(Position)
	}
	st.state.Cursor, err = st.loadCursor(ctx, from.Cursor, e.Def.PastEvents && st.state.Generation == 1)
	if err != nil {
		return err
	}
	st.state.EventViews = st.eventViewsFrom(from.Cursor)
	st.state.Batch = 0
	st.state.UnsavedVersion = 0
	st.state.Loading = true
	st.state.Progress = LoadProgress{}
	if err := st.reloadAside(ctx, from); err != nil {
		return err
	}
	st.ledgerEntries, err = st.changedRules(ctx)
	if err != nil {
		return err
	}
	if _, stamped := e.target.(target.Stamper); stamped { // the load fills the tables that are there now
		st.ledgerEntries = append(st.ledgerEntries, target.LedgerEntry{Namespace: stampNamespace, Key: stampKey})
	}
	_, err = st.run(ctx, func() {})
	return err
}
