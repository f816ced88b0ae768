package writer

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

// State is where a subscriber stands. The target keeps it as JSON, with the rows.
type State struct {
	Step      int64 `json:"-"`
	Outdated  bool  `json:"-"` // nothing is loaded under today's rules, so Reload must come first
	Unclaimed bool  `json:"-"` // the ledger is inherited, and does not name its holder yet

	ledger   string    // its name at the target
	Holder   *Holder   `json:"holder,omitzero"`
	Revision time.Time `json:"revision,omitzero"` // when the rules were applied

	// Displaced has the last cursor of each site that held the ledger before, in case it still runs.
	Displaced map[string]string `json:"displaced,omitempty"`

	Cursor  string `json:"cursor"`
	Batch   int64  `json:"batch"`
	Loading bool   `json:"loading,omitzero"`
	Rules   string `json:"rules"`

	// Generation counts the loads. Versions compare only within one, as the epoch may have changed.
	Generation int    `json:"generation"`
	Sweep      *Place `json:"sweep,omitzero"`     // how far the removal of older generations has come
	Inherited  int    `json:"inherited,omitzero"` // the marks up to this generation may list another hub's rows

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

func (e *Engine) readState(ctx context.Context, ledger string) (State, error) {
	checkpoint, err := e.target.Checkpoint(ctx, ledger)
	if err != nil {
		return State{}, err
	}
	var s State
	if checkpoint.Step > 0 && json.Unmarshal(checkpoint.State, &s) != nil {
		return State{}, fmt.Errorf("target %s: the checkpoint of %s is damaged; restore the target, or rename the subscriber to load afresh",
			e.Def.Target, ledger)
	}
	s.ledger, s.Step, s.Outdated = ledger, checkpoint.Step, s.Rules != e.rules
	return s, nil
}

// epoch returns that of the cursor, or "" without one.
func (s State) epoch() string {
	cursor, _ := wire.ParseCursor(s.Cursor)
	return cursor.Epoch
}

// Settled reports whether the subscriber owes nothing but what may follow its cursor.
func (s State) Settled() bool { return !s.Outdated && !s.Loading && s.Sweep == nil && !s.Retry.Urgent }
