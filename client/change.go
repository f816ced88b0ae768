package client

import (
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

// Change is the new state of one record, its removal from the consumer's view, or an event.
type Change struct {
	wire.Entry
	Entity string
	Scope  wire.Scope
	Schema string // the id that Feed.Schema takes

	// Generation counts the consumer's loads, from 1. Keep it with the record, for Consumer.Sweep.
	Generation int
}

// Removed reports whether the record is deleted, or has left the view.
func (c Change) Removed() bool { return c.Op.Removes() }

// Decode fills a struct or a map with the data, by the rules of encoding/json/v2.
func (c Change) Decode(into any) error { return json.Unmarshal(c.Data, into) }

// Handler processes one change. After a crash it may be given changes again, in the same order.
type Handler func(ctx context.Context, c Change) error

// changes returns the latest change of each record in a delivery, without expired events. A record that moves
// between two scopes of the view has a removal and an insert or update at the same version, and the removal is dropped.
func changes(messages []wire.Message, generation int) []Change {
	type recordID struct{ entity, key string }
	var all []Change
	latest := map[recordID]int{} // indexes into all
	for _, m := range messages {
		for _, e := range m.Entries {
			id := recordID{entity: m.Entity, key: e.Key.String()}
			if i, seen := latest[id]; seen {
				if e.Version < all[i].Version || e.Version == all[i].Version && !all[i].Removed() {
					continue
				}
				all[i] = Change{} // superseded
			}
			latest[id] = len(all)
			all = append(all, Change{Entry: e, Entity: m.Entity, Scope: m.Scope, Schema: m.Schema, Generation: generation})
		}
	}
	now := time.Now()
	return slices.DeleteFunc(all, func(c Change) bool {
		superseded := c.Entity == ""
		expired := !c.Expires.IsZero() && !c.Expires.After(now)
		return superseded || expired
	})
}
