package source

import (
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// Event is what an application emitted.
type Event struct {
	Scope     string    `json:"scope"` // as the application wrote it; wire.ParseScope accepts it
	Data      string    `json:"data"`  // a JSON object of at most wire.MaxEventBytes
	At        time.Time `json:"at"`
	DeliverAt time.Time `json:"deliver_at,omitzero"`
	MergeKey  string    `json:"merge_key,omitempty"`
	Expires   time.Time `json:"expires,omitzero"` // only in a relay
}

// NewEventEntity shapes an entity of events. No Snapshot is ever asked about one.
func NewEventEntity(def config.Entity, engine string) Entity {
	schema := wire.Schema{Entity: def.Name, Code: def.Code, Engine: engine, Events: true, Key: []string{"id"}, Columns: []wire.Column{
		{Name: "id", Kind: wire.UUID}, {Name: "scope", Kind: wire.Text}, {Name: "data", Kind: wire.JSON},
	}}
	return Entity{Entity: def, Schema: schema.Identified()}
}
