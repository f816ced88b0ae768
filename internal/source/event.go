package source

import (
	"cmp"
	"context"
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

// NewEventEntity builds the fixed schema of an event entity. Such an entity is never passed to a Snapshot.
func NewEventEntity(def config.Entity, engine string) Entity {
	schema := wire.Schema{Entity: def.Name, Code: def.Code, Engine: engine, Events: true, Key: []string{"id"}, Columns: []wire.Column{
		{Name: "id", Kind: wire.UUID}, {Name: "scope", Kind: wire.Text}, {Name: "data", Kind: wire.JSON},
	}}
	return Entity{Entity: def, Schema: schema.Identified()}
}

// EventKeeper is a Source that applications emit events to. It keeps the authoritative copy of an event until delivery, so
// its Prune spares an event, and the event's cancellation, whose DeliverAt is not before the given time.
type EventKeeper interface {
	// Recover is Origin for a store that has lost everything after the position last. The events that last had not passed
	// are scanned again, even archived ones. If last is nil the whole store is lost, and the events that may have been
	// waiting in it are scanned again. Recover may be repeated.
	Recover(ctx context.Context, entities []Entity, last Position) (Position, error)

	// Cancel records durably that an event, which is due at a time, must not be delivered.
	Cancel(ctx context.Context, e Entity, id string, due time.Time) error

	// Cancelled returns those among some ids that Cancel has recorded.
	Cancelled(ctx context.Context, ids []string) ([]string, error)
}

// Recover returns the starting position for a hub whose store is new, or has lost everything after last.
func Recover(ctx context.Context, s Source, entities []Entity, last Position) (Position, error) {
	if keeper, ok := s.(EventKeeper); ok {
		return keeper.Recover(ctx, entities, last)
	}
	return s.Origin(ctx)
}

// MergeWindow returns how long an event with a merge key waits for others.
func (e Entity) MergeWindow() time.Duration { return cmp.Or(time.Duration(e.Window), 10*time.Second) }

// LongestWait returns how long a running hub may delay an event that is ready.
func LongestWait(entities []Entity) time.Duration {
	var window time.Duration
	for _, e := range entities {
		window = max(window, e.MergeWindow())
	}
	return window + time.Minute // for a late timer
}

// DeliveryTime formats a time as emit formats deliver_at, which sorts as text.
func DeliveryTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000000Z") }

// Cancellation returns the content of the archive's row that cancels an event.
func Cancellation(due time.Time) string {
	latest := time.Date(9999, 12, 31, 23, 59, 59, 999999000, time.UTC) // a merge window may reach past it
	if due.After(latest) {
		due = latest
	}
	return `{"cancelled":true,"deliver_at":"` + DeliveryTime(due) + `"}`
}
