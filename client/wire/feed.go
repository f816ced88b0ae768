package wire

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// LargePath is the feed's route for the bodies of entries that travel as references.
const LargePath = "/v1/large/"

// View is the part of a hub that a consumer follows. Empty fields stand for the whole grant.
type View struct {
	Scope    Scope
	Entities []string // a load sends them in this order

	PastEvents bool // a load also sends the events that the hub still keeps
}

// Query asks for one page of the feed.
type Query struct {
	View
	Cursor string        // empty: start with the current records
	Since  time.Time     // without a cursor: start with the batches made from this time on
	Wait   time.Duration // how long to wait when there is nothing to send
	Limit  int           // about how many entries to send; messages are never split

	Report Report // with a name, tells the hub that this consumer has applied all up to the cursor
}

// Report is what a consumer reports about itself, for the hub's status.
type Report struct {
	Consumer string // its name among the holders of its grant
	Parked   int    // the records that it could not apply
}

// Page is one answer of the feed.
type Page struct {
	Messages []jsontext.Value `json:"messages"`
	Batches  []BatchEnd       `json:"batches"` // the batches with messages that end in this page
	Cursor   string           `json:"cursor"`
	CaughtUp bool             `json:"caught_up"`
	Partial  bool             `json:"partial"`        // the page ends inside a batch
	Loading  bool             `json:"loading"`        // current records are still to come
	Complete bool             `json:"complete"`       // the cursor is at a consistent state of the source
	Made     time.Time        `json:"made,omitzero"`  // when the first message's batch was made, unless it is a load's
	Tip      string           `json:"tip,omitzero"`   // when caught up: the id of the last batch that touched the scope
	Setup    string           `json:"setup,omitzero"` // as in Hub; when it changes, ask for that again
}

// BatchEnd tells where a batch ends in a page.
type BatchEnd struct {
	Batch    int64 `json:"batch"`
	Complete bool  `json:"complete"` // it left no committed change for a later batch
	End      int   `json:"end"`      // the number of the page's messages up to its end
}

// Hub describes a hub as one grant sees it.
type Hub struct {
	Name    string   `json:"name"`
	Epoch   string   `json:"epoch"`
	Topics  Topics   `json:"topics"`
	Scope   Scope    `json:"scope"`
	Schemas []Schema `json:"schemas"` // the current shape of each entity

	// Loading names the entities whose load or resync is under way, except those that are paused or stalled.
	Loading []string `json:"loading,omitempty"`

	// Shared names the entities whose records also reach every scope below their own.
	Shared []string `json:"shared,omitempty"`

	// Evolving names the entities that follow their tables, and so may gain columns that nobody has reviewed.
	Evolving []string `json:"evolving,omitempty"`

	Grant       string `json:"grant,omitzero"`        // its name, which is its user at the broker
	AllEntities bool   `json:"all_entities,omitzero"` // it also covers those that the hub will add
	PullOnly    bool   `json:"pull_only,omitzero"`    // it has no topics, as it hides columns
	Keys        *Keys  `json:"keys,omitzero"`         // when the topics are sealed
	Setup       string `json:"setup"`                 // changes whenever the topics, the keys or the entities may have
}

// Keys open the sealed messages that reach a grant's scope.
type Keys struct {
	Generation string            `json:"generation"`
	Signer     []byte            `json:"signer"`   // the Ed25519 public key of markers
	Entities   map[string][]byte `json:"entities"` // each entity's key at the grant's scope

	// Shared has, by shared entity and by scope above the grant's, the key of the messages of exactly that scope.
	// No other key can be derived from it.
	Shared map[string]map[Scope][]byte `json:"shared,omitempty"`
}

// String hides the keys from fmt and from logs.
func (k Keys) String() string { return "keys of generation " + k.Generation }

// Barrier is a position in the feed that follows all that was committed before it was asked for.
type Barrier struct {
	Cursor string `json:"cursor"`
	Batch  int64  `json:"batch"`
}

// Applied says that a subscriber has dealt with all that was committed before it was asked.
type Applied struct {
	Batch  int64 `json:"batch"`  // the batch of its cursor
	Parked int   `json:"parked"` // the records that its target has refused, now or earlier
}

// Delivery is a run of messages that a consumer applies as one unit before it saves the cursor.
// It never ends inside a batch, and its references are resolved.
type Delivery struct {
	Messages []Message
	Cursor   string
	Batch    int64 // the batch at which the cursor stands
	Loading  bool  // current records are still to come
}
