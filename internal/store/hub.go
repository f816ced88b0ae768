package store

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// siteHub is the id of the hub of the site named by $1.
const siteHub = `(SELECT id FROM tidings_store.hub WHERE site = $1)`

// Head is where a hub stands: at the last batch in its log.
type Head struct {
	Hub        int
	Revision   int
	Epoch      string
	Batch      int64
	BatchID    string
	Position   source.Position
	Complete   bool
	Drained    int64   // the last batch that took every change that it saw
	LogFrom    int64   // the log holds the batches after this one
	Horizon    int64   // tombstones after this batch are kept
	HasPending bool    // pending work is due
	Resting    []int32 // the entities that are paused, or broken and not to be tried yet

	Releasing bool       // held events have been released
	NextEvent *time.Time // when the first of the others is due

	// Life changes when the store is restored or fails over, which may undo what came after the batch.
	Life string
}

const headQuery = `SELECT * FROM tidings_store.head($1)`

// Head returns where the site's hub stands.
func (s Log) Head(ctx context.Context) (Head, error) {
	head, err := one[Head](ctx, s.pool, headQuery, s.Name)
	if errors.Is(err, wire.ErrNotFound) {
		err = ErrNotApplied
	}
	return head, s.failed(err)
}

// IDs returns the number under which each entity's records are kept.
func (s Entities) IDs(ctx context.Context) (map[string]int32, error) {
	rows, err := list[struct {
		Name string
		ID   int32
	}](ctx, s.pool, `SELECT name, id FROM tidings_store.entity WHERE hub = `+siteHub, s.Name)
	ids := make(map[string]int32, len(rows))
	for _, row := range rows {
		ids[row.Name] = row.ID
	}
	return ids, s.failed(err)
}

// EntityState tells what an entity owes and what stops it.
type EntityState struct {
	Name     string `json:"name"`
	Broken   string `json:"broken,omitzero"`
	Paused   bool   `json:"paused"`
	Owed     bool   `json:"-"`
	Since    int64  `json:"-"`        // the batch that has owed the longest
	Deferred int64  `json:"deferred"` // changes put off
	Loading  bool   `json:"loading"`  // a first load or a resync is under way
	Loaded   int64  `json:"loaded"`
	Total    int64  `json:"total"`    // an estimate
	Problems int64  `json:"problems"` // records that cannot be published
}

// States returns the state of each entity.
func (s Entities) States(ctx context.Context) ([]EntityState, error) {
	states, err := list[EntityState](ctx, s.pool, `
		SELECT e.name, e.broken, e.paused, count(p.id) > 0, coalesce(min(p.since), 0), coalesce(sum(p.size) FILTER (WHERE NOT p.resync), 0),
			coalesce(bool_or(p.resync), false), coalesce(max(p.size) FILTER (WHERE p.resync), 0), coalesce(max(p.total), 0),
			(SELECT count(*) FROM tidings_store.problem WHERE entity = e.id)
		FROM tidings_store.entity e LEFT JOIN tidings_store.pending p ON p.entity = e.id
		WHERE e.hub = `+siteHub+` GROUP BY e.id ORDER BY e.id`, s.Name)
	return states, s.failed(err)
}

// Problem is a record that cannot be published as it is. What was published of it stays.
type Problem struct {
	Entity string    `json:"entity"`
	Key    string    `json:"key"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
}

// Problems returns the oldest problems.
func (s Records) Problems(ctx context.Context, limit int) ([]Problem, error) {
	problems, err := list[Problem](ctx, s.pool, `
		SELECT e.name, p.key, p.reason, p.since FROM tidings_store.problem p JOIN tidings_store.entity e ON e.id = p.entity
		WHERE e.hub = `+siteHub+` ORDER BY p.since, p.key LIMIT $2`, s.Name, limit)
	return problems, s.failed(err)
}
