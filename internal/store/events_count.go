package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// HubChannel is the channel of what a hub does with events. A subscriber's channel is its name.
const HubChannel = "hub"

// countedLevels limits the depth of the scopes that are counted, since a deeper scope may name one person.
const countedLevels = 3

// EventOutcome is what became of an event in a channel.
type EventOutcome string

// The outcomes. A digest is published once, and each event in it is merged.
const (
	Published EventOutcome = "published"
	Scheduled EventOutcome = "scheduled"
	Merged    EventOutcome = "merged"
	Cancelled EventOutcome = "cancelled"
	Expired   EventOutcome = "expired"
	Delivered EventOutcome = "delivered"
	Parked    EventOutcome = "parked"
)

// EventKind is what events are counted by.
type EventKind struct {
	Entity  string
	Scope   wire.Scope
	Outcome EventOutcome
}

// EventTally counts the events of one step.
type EventTally map[EventKind]int

// Add counts some events.
func (t EventTally) Add(entity string, scope wire.Scope, outcome EventOutcome, n int) {
	t[EventKind{Entity: entity, Scope: CountedScope(scope), Outcome: outcome}] += n
}

// CountedScope returns the scope under which a scope's events are counted. A deeper scope has no counts of its own.
func CountedScope(scope wire.Scope) wire.Scope {
	prefixes := scope.Prefixes()
	return prefixes[min(len(prefixes)-1, countedLevels)]
}

func (t EventTally) queue(b *pgx.Batch, site, channel string) {
	if len(t) == 0 {
		return
	}
	var entities, scopes, outcomes []string
	var counts []int
	for kind, n := range t {
		entities = append(entities, kind.Entity)
		scopes = append(scopes, encodeScope(kind.Scope))
		outcomes = append(outcomes, string(kind.Outcome))
		counts = append(counts, n)
	}
	b.Queue(`
		WITH expired AS (
			DELETE FROM tidings_store.event_count WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM tidings_store.event_count WHERE site = $1 AND hour < now() - interval '90 days'
				LIMIT cardinality($3::text[]) + 100 FOR UPDATE SKIP LOCKED))
		)
		INSERT INTO tidings_store.event_count AS c
		SELECT $1, date_trunc('hour', now(), 'UTC'), entity, scope, $2, outcome, events
		FROM unnest($3::text[], $4::text[], $5::text[], $6::bigint[]) n (entity, scope, outcome, events)
		ON CONFLICT (site, hour, entity, scope, channel, outcome) DO UPDATE SET events = c.events + excluded.events`,
		site, channel, entities, scopes, outcomes, counts)
}

// AddCounts adds to this hour's counts of a subscriber. Counts are kept for 90 days.
func (h Events) AddCounts(ctx context.Context, subscriber string, t EventTally) error {
	var b pgx.Batch
	t.queue(&b, h.site, subscriber)
	return h.wrap(h.pool.SendBatch(ctx, &b).Close())
}

// EventCount is the number of events in one hour.
type EventCount struct {
	Hour    time.Time    `json:"hour"`
	Entity  string       `json:"entity"`
	Channel string       `json:"channel"`
	Outcome EventOutcome `json:"outcome"`
	Events  int64        `json:"events"`
}

// Counts returns the counts within a scope from a time on, the latest hour first.
func (h Events) Counts(ctx context.Context, within wire.Scope, since time.Time) ([]EventCount, error) {
	counts, err := queryAll[EventCount](ctx, h.pool, `
		SELECT hour, entity, channel, outcome, sum(events)::bigint FROM tidings_store.event_count
		WHERE site = $1 AND hour >= date_trunc('hour', $2::timestamptz, 'UTC') AND scope >= $3 AND scope < $4
		GROUP BY 1, 2, 3, 4 ORDER BY 1 DESC, 2, 3, 4`, h.site, since, encodeScope(within), scopeEnd(within))
	return counts, h.wrap(err)
}
