package client

import (
	"context"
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

// Handler takes one change. After a crash it may be given changes again, in the same order.
type Handler func(ctx context.Context, c Change) error

// changes returns each record's last word in a delivery. A record that moves between two scopes of the
// view leaves one and enters the other at one version, and that is no removal.
func changes(messages []wire.Message, generation int) []Change {
	type name struct{ entity, key string }
	var all []Change
	last := map[name]int{}
	for _, m := range messages {
		for _, e := range m.Entries {
			n := name{m.Entity, e.Key.String()}
			if i, seen := last[n]; seen {
				if e.Version < all[i].Version || e.Version == all[i].Version && !all[i].Removed() {
					continue
				}
				all[i].Entity = ""
			}
			last[n] = len(all)
			all = append(all, Change{e, m.Entity, m.Scope, m.Schema, generation})
		}
	}
	kept, now := all[:0], time.Now()
	for _, c := range all {
		if c.Entity != "" && (c.Expires.IsZero() || c.Expires.After(now)) {
			kept = append(kept, c)
		}
	}
	return kept
}
