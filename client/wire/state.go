package wire

import "time"

// State is what a hub knows of the changes to a view that have not reached its feed. It is at most a second old,
// and no older than the last barrier that the same process answered.
type State struct {
	Blocked      Block         `json:"blocked,omitzero"`       // zero while the hub can make batches
	Backlog      int           `json:"backlog,omitzero"`       // changes in no batch yet; only for a grant that covers everything
	WaitingSince time.Time     `json:"waiting_since,omitzero"` // when the oldest of those was made, whatever its entity and scope
	Entities     []EntityState `json:"entities"`

	// Unreported is set for a hub that answers, but lacks the route. Nothing is known of its trouble.
	Unreported bool `json:"unreported,omitzero"`
}

// Block is why a hub makes no batches.
type Block struct {
	Part  Part      `json:"part"`
	Text  string    `json:"text"`
	Since time.Time `json:"since,omitzero"`
}

// Part is the part of a hub that blocks it.
type Part string

// The parts.
const (
	PartSource   Part = "source"
	PartHub      Part = "hub"
	PartTemporal Part = "temporal"
	PartProcess  Part = "process"
	PartFeed     Part = "feed" // of the hub above a relay
)

// EntityState is one entity's part of a State.
type EntityState struct {
	Name          string    `json:"name"`
	Paused        bool      `json:"paused,omitzero"`
	Stalled       string    `json:"stalled,omitzero"` // why the hub cannot read it
	Loading       bool      `json:"loading,omitzero"` // a first load or a resync is under way
	Percent       int       `json:"percent,omitzero"` // of that load, by an estimate
	Loaded        int64     `json:"loaded,omitzero"`  // records, as is Total; neither is given to a grant with a scope
	Total         int64     `json:"total,omitzero"`
	WaitingSince  time.Time `json:"waiting_since,omitzero"` // when the oldest deferred change was taken from the source
	Unpublishable int64     `json:"unpublishable,omitzero"` // the view's records that cannot be published as they are
	AuditedAt     time.Time `json:"audited_at,omitzero"`    // when the hub last found its records equal to the source, or made them so
}

// Oldest returns since when a change that may concern the view has been waiting, or the zero time.
func (s State) Oldest() time.Time {
	oldest := s.WaitingSince
	for _, e := range s.Entities {
		if oldest.IsZero() || !e.WaitingSince.IsZero() && e.WaitingSince.Before(oldest) {
			oldest = e.WaitingSince
		}
	}
	return oldest
}
