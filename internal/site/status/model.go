package status

import (
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// State is a role's condition in one word.
type State string

// The states of hubs, subscribers and consumers.
const (
	UpToDate  State = "up to date" // both ends have just answered, nothing waits, and nothing blocks
	Behind    State = "behind"     // changes wait, or the hub cannot pass them on for one of the Reasons
	Loading   State = "loading"    // it, or the hub on its behalf, copies whole entities
	Starting  State = "starting"   // a process is about to run it
	Paused    State = "paused"
	Stopped   State = "stopped"   // no process runs it
	Stalled   State = "stalled"   // a failure blocks it, or one of its entities
	Different State = "different" // records are parked, or the last verification left differences
	Unknown   State = "unknown"   // an end cannot be asked; the figures are those of KnownAt
)

// The states of Temporal and the broker, which may also be Unknown.
const (
	Up   State = "up"
	Down State = "down"
)

// Part is a part of the path from the source to a target.
type Part string

// The parts.
const (
	PartSource   Part = "source"
	PartHub      Part = "hub"
	PartTemporal Part = "temporal"
	PartBroker   Part = "broker"
	PartFeed     Part = "feed"
	PartTarget   Part = "target"
	PartProcess  Part = "process"
)

// Reason is something that keeps a role from being up to date.
type Reason struct {
	Part   Part      `json:"part"`
	Entity string    `json:"entity,omitzero"` // empty when it affects every entity
	Text   string    `json:"text"`            // the cause and, where one is known, the remedy
	Since  time.Time `json:"since,omitzero"`
}

// String returns the text, after the entity if there is one.
func (r Reason) String() string {
	if r.Entity == "" {
		return r.Text
	}
	return "entity " + r.Entity + ": " + r.Text
}

// Status is the state of a site.
type Status struct {
	Revision    int                `json:"revision"`
	Processes   []string           `json:"processes"`
	Temporal    Service            `json:"temporal"`
	Broker      Service            `json:"broker,omitzero"` // zero when the site uses none
	Reasons     []Reason           `json:"reasons"`         // failures of processes that belong to no role, such as making Schedules
	Hub         *HubStatus         `json:"hub,omitzero"`
	Subscribers []SubscriberStatus `json:"subscribers"`
	Consumers   []ConsumerStatus   `json:"consumers"` // the holders of the hub's grants
}

// Service is the state of Temporal or the broker, as the site's processes find it.
type Service struct {
	State State     `json:"state"`          // Up, Down, or Unknown when no process runs
	Text  string    `json:"text,omitzero"`  // why it is down
	Since time.Time `json:"since,omitzero"` // when it went down
}

// Activity is what hubs and subscribers have in common.
type Activity struct {
	State      State    `json:"state"`
	Running    bool     `json:"running"`
	Stale      bool     `json:"stale"`       // an end could not be asked, so the lag may be higher; set in any State
	LagSeconds float64  `json:"lag_seconds"` // the age of the oldest change that waits
	Reasons    []Reason `json:"reasons"`     // all that blocks it, here or upstream
	Stalls     []string `json:"stalls"`      // the texts of the reasons that are its own failures
}

// HubStatus is the state of a hub.
type HubStatus struct {
	Name string `json:"name"`
	Activity
	Epoch       string              `json:"epoch"`
	Batch       int64               `json:"batch"`
	Backlog     int                 `json:"backlog"`     // changes not yet in a batch
	Unpublished int64               `json:"unpublished"` // batches that are in the feed and not yet at the broker
	Entities    []store.EntityState `json:"entities"`
	Drift       []string            `json:"drift"`
	Problems    []store.Problem     `json:"problems"` // the oldest records that cannot be published
	Archive     *ArchiveStatus      `json:"archive,omitzero"`
	SourceLog   *SourceLogStatus    `json:"source_log,omitzero"` // nil under trigger capture, or if the source cannot be asked

	Tables []string `json:"tables,omitempty"` // which tables match the hub's patterns and are not published, and why
	Script string   `json:"script,omitzero"`  // the SQL by which an administrator lets the hub take them
}

// ArchiveStatus tells how much room notified changes take in the source.
type ArchiveStatus struct {
	Bytes int64           `json:"bytes"`
	Keep  config.Duration `json:"keep,omitzero"` // zero is for ever
}

// SubscriberStatus is the state of a subscriber.
type SubscriberStatus struct {
	Name string `json:"name"`
	Activity
	Target      string    `json:"target"`
	Batch       int64     `json:"batch"` // it has all of its records up to this one
	Parked      int       `json:"parked"`
	KnownAt     time.Time `json:"known_at,omitzero"`    // when the target gave Batch and Parked; zero if it never has
	Skipped     int       `json:"skipped"`              // malformed or foreign messages since its processes started
	VerifiedAt  time.Time `json:"verified_at,omitzero"` // when it was last proven equal to the source
	Differences int       `json:"differences"`          // what the last verification found and did not repair
	Foreign     int       `json:"foreign"`              // rows that tidings never wrote, of which VerifiedAt says nothing

	Notes []writer.Note `json:"notes,omitempty"` // how its tables differ from their entities
}
