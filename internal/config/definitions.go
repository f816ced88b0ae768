package config

import (
	"reflect"

	"github.com/tidings/tidings/client/wire"
)

// Definitions is the part of a file that apply saves in the store as a revision.
type Definitions struct {
	Hub         *Hub         `json:"hub,omitzero"`
	Subscribers []Subscriber `json:"subscribers,omitempty"`
}

// Hub is the publishing side of one source database.
type Hub struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Source      URL      `json:"source,omitempty"`
	Capture     Capture  `json:"capture,omitempty" config:"nonempty"`
	Follow      *Follow  `json:"follow,omitzero"` // a relay has this in place of Source and Entities
	Sealed      *Sealed  `json:"sealed,omitzero"`
	TopicPrefix string   `json:"topic_prefix,omitempty"`
	Archive     Archive  `json:"archive,omitzero"`
	Audit       string   `json:"audit,omitempty" config:"nonempty"` // a cron expression or Off; default: daily at the archive's time
	Tables      *Tables  `json:"tables,omitzero"`
	Entities    []Entity `json:"entities,omitempty"`
	Grants      []Grant  `json:"grants,omitempty"`
}

// SameSource reports whether a source that was opened for one hub also serves another. Either may be nil.
func (h *Hub) SameSource(other *Hub) bool {
	if h == nil || other == nil {
		return h == other
	}
	return h.Source == other.Source && h.Capture.OrDefault() == other.Capture.OrDefault() && reflect.DeepEqual(h.Follow, other.Follow)
}

// Tables names tables by pattern. Each one that no entity names becomes an entity that evolves.
type Tables struct {
	Include []string `json:"include"`
	Exclude []string `json:"exclude,omitempty"`
}

// Off, in place of a cron expression, turns off a schedule that is on by default.
const Off = "off"

// Follow names the part of another hub that a relay serves again.
type Follow struct {
	Feed     URL        `json:"feed"`
	Token    Secret     `json:"token"`
	Scope    wire.Scope `json:"scope,omitempty"`
	Entities []string   `json:"entities,omitempty" config:"nonempty"` // default: all of the grant's
}

// Archive says when the daily archive runs and how long things are kept.
type Archive struct {
	At           string   `json:"at,omitempty" config:"nonempty"`
	Zone         string   `json:"zone,omitempty" config:"nonempty"`
	KeepLog      Duration `json:"keep_log,omitzero"`      // how far back replay and since= reach
	KeepRemovals Duration `json:"keep_removals,omitzero"` // how long a consumer may be away without a reload
	KeepChanges  Duration `json:"keep_changes,omitzero"`  // in the archive table; zero is for ever
}

// Entity is a business type: a table, or a query over several.
type Entity struct {
	Name        string   `json:"name" config:"name"`
	Description string   `json:"description,omitempty"`
	Table       string   `json:"table,omitempty"` // written as in SQL
	Key         []string `json:"key,omitempty"`   // default: the table's primary key
	Code        int      `json:"code,omitzero"`
	Scope       []string `json:"scope,omitempty"`
	Shared      bool     `json:"shared,omitzero"` // a record also reaches every scope below its own
	Evolve      bool     `json:"evolve,omitzero"` // the running hub follows the table's migrations
	Columns     []string `json:"columns,omitempty" config:"nonempty"`
	Exclude     []string `json:"exclude,omitempty"`
	Critical    []string `json:"critical,omitempty"`
	Content     []string `json:"content,omitempty"`
	RVersion    string   `json:"rversion,omitempty" config:"nonempty"`
	Query       string   `json:"query,omitempty" config:"nonempty"`
	Watch       []Watch  `json:"watch,omitempty"`
	Resync      string   `json:"resync,omitempty" config:"nonempty"` // when else to audit it: a cron expression, in the archive's zone

	Events bool     `json:"events,omitzero"` // the application emits these; there is no table
	Window Duration `json:"window,omitzero"` // how long events with one merge key are gathered
	Expire Duration `json:"expire,omitzero"` // an event that is this late is dropped; zero is never
}

// Watch is another table whose changes touch an entity. It has either Key or Keys.
type Watch struct {
	Table string   `json:"table" config:"name"`
	Key   []string `json:"key,omitempty"`  // the table's columns that hold the entity's key
	Keys  string   `json:"keys,omitempty"` // a query for the keys, with :column for the changed row's values
}

// Subscriber applies one scope of a hub to one target.
type Subscriber struct {
	Name        string     `json:"name" config:"name"`
	Description string     `json:"description,omitempty"`
	Hub         string     `json:"hub,omitempty" config:"nonempty"`  // one of a file's Hubs; empty in a site's definitions
	Feed        URL        `json:"feed,omitempty" config:"nonempty"` // empty when the hub is in the same file
	Token       Secret     `json:"token,omitempty"`
	Scope       wire.Scope `json:"scope,omitempty"`
	Target      URL        `json:"target"`
	Verify      string     `json:"verify,omitempty" config:"nonempty"` // a cron expression or Off; default: daily
	PastEvents  bool       `json:"past_events,omitzero"`               // its first load brings the events that the hub still keeps
	Triggers    Triggers   `json:"triggers,omitempty" config:"nonempty"`
	Webhook     *Webhook   `json:"webhook,omitzero"`
	Rules       []Rule     `json:"rules"`
}
