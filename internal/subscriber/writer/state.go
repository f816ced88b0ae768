package writer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// State is a subscriber's checkpoint. The target keeps it as JSON, with the rows.
type State struct {
	Step      int64 `json:"-"`
	Outdated  bool  `json:"-"` // the rows were not loaded under the current rules, so Reload must come first
	Unclaimed bool  `json:"-"` // the ledger is inherited, and does not name its new owner yet

	ledger   string       // its name at the target
	Owner    *LedgerOwner `json:"holder,omitzero"`
	Revision time.Time    `json:"revision,omitzero"` // when the rules were applied

	// Displaced has the last cursor of each site that owned the ledger before, in case it still runs.
	Displaced map[string]string `json:"displaced,omitempty"`

	Cursor  string `json:"cursor"`
	Batch   int64  `json:"batch"`
	Loading bool   `json:"loading,omitzero"`
	Rules   string `json:"rules"` // the fingerprint of the rules that the rows were loaded under

	ValueFormat int `json:"value_format,omitzero"` // the valueFormat that the rows were loaded under

	// Generation counts the loads. Versions compare only within one, as the epoch may have changed.
	Generation int       `json:"generation"`
	Sweep      *Position `json:"sweep,omitzero"`     // how far the removal of older generations has come
	Inherited  int       `json:"inherited,omitzero"` // record states up to this generation may list another hub's rows

	// UnsavedVersion is the highest version that a bulk step has applied without saving it. A record whose
	// stored version is lower may have any version up to this one.
	UnsavedVersion int64 `json:"unsaved_version,omitzero"`

	LoadStarted int64 `json:"load_started,omitzero"` // in Unix milliseconds

	Progress LoadProgress `json:"progress,omitzero"`

	// Reloads counts, by entity, the loads of that entity alone since the last load of all.
	Reloads   map[string]int `json:"reloads,omitempty"`
	SweepOnly []string       `json:"sweep_only,omitempty"` // the entities that Sweep is for; nil stands for all

	// RulesChanged says that the rules of some entities have changed since the last load of all.
	RulesChanged bool `json:"rules_changed,omitzero"`

	// SweepOrder identifies the order of the entities that Sweep's position counts in.
	SweepOrder uint32 `json:"sweep_order,omitzero"`

	EventViews EventViews `json:"event_views,omitempty"`

	// Shared lists the tables whose rows have ever needed owner entries. A table is never taken off the list.
	Shared []uint32 `json:"shared,omitempty"`

	// Shapes changes with the ledger's shapes, and when a table is altered. A plan from before that is compiled again.
	Shapes string   `json:"shapes,omitzero"`
	Refill []string `json:"refill,omitempty"` // the entities that the next Review has loaded again, to fill a column
	Notes  []Note   `json:"notes,omitempty"`

	// Aside has the entities that do not follow Cursor, because the target cannot take them or they are catching up.
	Aside asides `json:"aside,omitempty"`

	Parked    int      `json:"parked,omitzero"`
	Conflicts int      `json:"conflicts,omitzero"` // those among the parked that another record's change may unblock
	Retry     Schedule `json:"retry,omitzero"`
}

// Position is a point in a scan through several namespaces of the ledger.
type Position struct {
	Namespace int    `json:"book,omitzero"` // an index into the namespaces being scanned
	From      string `json:"from,omitzero"` // where its next page starts
}

// advance moves past a page, and reports whether there is more to scan.
func (p *Position) advance(next string, namespaces int) bool {
	p.From = next
	if next == "" {
		p.Namespace++
	}
	return p.Namespace < namespaces
}

// Schedule says when the parked records are tried again.
type Schedule struct {
	At       time.Time `json:"at,omitzero"`
	Pause    int       `json:"pause,omitzero"`  // seconds, doubling while nothing changes
	Urgent   bool      `json:"urgent,omitzero"` // a retry is likely to succeed, so the subscriber is not Settled yet
	Position Position  `json:"place,omitzero"`
	Freed    bool      `json:"freed,omitzero"` // the current pass has applied at least one parked record
}

func (e *Engine) readState(ctx context.Context, ledger string) (State, error) {
	checkpoint, err := e.target.Checkpoint(ctx, ledger)
	if err != nil {
		return State{}, err
	}
	var s State
	if checkpoint.Step > 0 && json.Unmarshal(checkpoint.State, &s) != nil {
		return State{}, fmt.Errorf("target %s: the checkpoint of %s is damaged; "+
			"restore the target, or rename the subscriber to load afresh",
			e.Def.Target, ledger)
	}
	s.ledger = ledger
	s.Step = checkpoint.Step
	s.Outdated = s.Rules != e.fingerprint && !e.Idle()
	return s, nil
}

// epoch returns the cursor's epoch, or "" if there is no cursor.
func (s State) epoch() string { return epochOf(s.Cursor) }

func epochOf(text string) string {
	cursor, _ := wire.ParseCursor(text)
	return cursor.Epoch
}

// Settled reports whether the subscriber has no work pending other than the changes after its cursor.
func (s State) Settled() bool {
	return !s.Outdated && !s.Loading && s.Sweep == nil && !s.Retry.Urgent && len(s.Aside) == 0 && len(s.Refill) == 0
}

// withCurrentState calls f with the subscriber's state, and again with a newer one whenever f returns target.ErrStale.
func (e *Engine) withCurrentState(ctx context.Context, f func(State) error) error {
	for {
		s, err := e.State(ctx)
		if err != nil {
			return err
		}
		if s.Outdated {
			return errors.New("the target has not been loaded under these rules; wait for tidings run to do that")
		}
		if err := f(s); !errors.Is(err, target.ErrStale) {
			return err
		}
	}
}

// inspect calls look in a transaction that sees the ledger and the rows at one step, and changes nothing.
func (e *Engine) inspect(ctx context.Context, look func(State, target.Tx) error) error {
	return e.withCurrentState(ctx, func(s State) error {
		tx, err := e.target.Begin(ctx, s.ledger, s.Step)
		if err != nil {
			return err
		}
		defer tx.Rollback(ctx)
		return look(s, tx)
	})
}
