package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
)

// State is where a subscriber stands. The target keeps it as JSON, with the rows.
type State struct {
	Step     int64 `json:"-"`
	Outdated bool  `json:"-"` // nothing is loaded under today's rules, so Reload must come first

	Cursor  string `json:"cursor"`
	Batch   int64  `json:"batch"`
	Loading bool   `json:"loading,omitzero"`
	Rules   string `json:"rules"`

	// Generation counts the loads. Versions compare only within one, as the epoch may have changed.
	Generation int    `json:"generation"`
	Sweep      *Place `json:"sweep,omitzero"` // how far the removal of older generations has come

	// Shared lists the tables whose rows have ever needed an owner's note, and so always will.
	Shared []uint32 `json:"shared,omitempty"`

	Parked    int      `json:"parked,omitzero"`
	Conflicts int      `json:"conflicts,omitzero"` // those among the parked that another record may free
	Retry     Schedule `json:"retry,omitzero"`
}

// Place is a point in a pass through several books of the ledger.
type Place struct {
	Book int    `json:"book,omitzero"`
	From string `json:"from,omitzero"`
}

// advance moves past a page, and reports whether any of the books is left.
func (p *Place) advance(next string, books int) bool {
	if p.From = next; next == "" {
		p.Book++
	}
	return p.Book < books
}

// Schedule says when the parked records are tried again.
type Schedule struct {
	At     time.Time `json:"at,omitzero"`
	Pause  int       `json:"pause,omitzero"`  // seconds, doubling while nothing changes
	Urgent bool      `json:"urgent,omitzero"` // a pass is likely to free some, so nobody should count them as parked yet
	Place  Place     `json:"place,omitzero"`
	Freed  bool      `json:"freed,omitzero"` // by the pass under way
}

// State reads the subscriber's state from its target.
func (e *Engine) State(ctx context.Context) (State, error) {
	var s State
	checkpoint, err := e.target.Checkpoint(ctx, e.Def.Name)
	if err == nil && checkpoint.Step > 0 {
		if err = json.Unmarshal(checkpoint.State, &s); err != nil {
			err = fmt.Errorf("target %s: the checkpoint of %s is damaged; restore the target, or rename the subscriber to load afresh", e.Def.Target, e.Def.Name)
		}
	}
	s.Step, s.Outdated = checkpoint.Step, s.Rules != e.rules
	return s, err
}

// Settled reports whether the subscriber owes nothing but what may follow its cursor.
func (s State) Settled() bool { return !s.Outdated && !s.Loading && s.Sweep == nil && !s.Retry.Urgent }
