package admin

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/subscriber/rule"
)

const (
	censusTime     = 20 * time.Second // after this, each reading stops at the end of its page
	censusTimeout  = time.Minute      // for a server that does not answer
	censusReadings = 2                // at a time; each holds a connection
	censusPage     = 1000             // keys that are read from the source at a time
	scanAttempts   = 3                // the running hub may move past the position before the scan starts
)

var errCutShort = errors.New("counting takes too long")

// countedRecord is one record in one of its scopes.
type countedRecord struct {
	key    wire.Key
	scope  wire.Scope
	schema wire.Schema
	values func() ([]wire.Value, error)
}

// recordReader yields an entity's records, a page at a time. They include all that reach a scope.
type recordReader func(ctx context.Context, scope wire.Scope, yield func([]countedRecord) error) error

// within returns a reader that asks for one scope, whichever is wanted.
func (read recordReader) within(scope wire.Scope) recordReader {
	return func(ctx context.Context, _ wire.Scope, yield func([]countedRecord) error) error {
		return read(ctx, scope, yield)
	}
}

// reading is one pass over an entity's records, which serves any number of tallies.
type reading struct {
	entity, from string // together they identify it
	read         recordReader
	tallies      []*tally
}

// selection says which records make rows. Without rules, each record in the scope is one row.
type selection struct {
	scope  wire.Scope
	shared bool
	rules  []config.Rule
}

// tally counts the rows of a selection.
type tally struct {
	selection
	rows     map[uint64]int // by a hash of the record's key
	total    int
	cutShort bool
	err      error

	counters map[string][]*rule.Counter // by schema id; nil if the rules do not fit that shape
}

// census counts many selections, and reads each entity once from each place.
type census struct {
	readings []*reading
	byName   map[[2]string]*reading
}

// add returns a tally that take fills.
func (c *census) add(r reading, s selection) *tally {
	name := [2]string{r.entity, r.from}
	if c.byName == nil {
		c.byName = map[[2]string]*reading{}
	}
	if c.byName[name] == nil {
		c.byName[name] = &r
		c.readings = append(c.readings, &r)
	}
	t := &tally{selection: s, rows: map[uint64]int{}, counters: map[string][]*rule.Counter{}}
	c.byName[name].tallies = append(c.byName[name].tallies, t)
	return t
}

func (c *census) take(ctx context.Context) {
	ctx, stop := context.WithTimeout(ctx, censusTimeout)
	defer stop()
	deadline := time.Now().Add(censusTime)
	seed := maphash.MakeSeed()
	var group errgroup.Group
	group.SetLimit(censusReadings)
	for _, r := range c.readings {
		group.Go(func() error {
			r.run(ctx, seed, deadline)
			return nil
		})
	}
	_ = group.Wait() // the goroutines return no error
}

func (r *reading) run(ctx context.Context, seed maphash.Seed, deadline time.Time) {
	common := r.tallies[0].scope // contains the scope of every tally
	byScope := map[wire.Scope][]*tally{}
	var sharing []*tally
	for _, t := range r.tallies {
		for !common.Contains(t.scope) {
			common = common.Ancestors()[common.Depth()-1]
		}
		byScope[t.scope] = append(byScope[t.scope], t)
		if t.shared {
			sharing = append(sharing, t)
		}
	}
	pages := 0
	err := r.read(ctx, common, func(page []countedRecord) error {
		if pages > 0 && time.Now().After(deadline) {
			return errCutShort
		}
		pages++
		for _, rec := range page {
			key := maphash.String(seed, rec.key.String())
			for _, scope := range rec.scope.Prefixes() {
				for _, t := range byScope[scope] {
					t.count(key, rec)
				}
			}
			for _, t := range sharing {
				if rec.scope.Contains(t.scope) {
					t.count(key, rec)
				}
			}
		}
		return nil
	})
	for _, t := range r.tallies {
		t.cutShort = errors.Is(err, errCutShort)
		if !t.cutShort {
			t.err = err
		}
	}
}

// count takes a record once, however many of its scopes the selection has.
func (t *tally) count(key uint64, rec countedRecord) {
	if t.rows[key] > 0 {
		return
	}
	rows, err := t.rowsOf(rec)
	if err != nil {
		rows = 1 // such a record is parked, and keeps its row
	}
	if rows > 0 {
		t.rows[key] = rows
		t.total += rows
	}
}

func (t *tally) rowsOf(rec countedRecord) (int, error) {
	if !slices.ContainsFunc(t.rules, func(r config.Rule) bool { return r.Where != "" || r.Each != "" }) {
		return max(len(t.rules), 1), nil
	}
	counters, compiled := t.counters[rec.schema.ID]
	if !compiled {
		counters = newCounters(t.rules, rec.schema)
		t.counters[rec.schema.ID] = counters
	}
	if counters == nil {
		return 0, errors.New("the rules do not fit the record's shape")
	}
	values, err := rec.values()
	if err != nil {
		return 0, err
	}
	total := 0
	for _, c := range counters {
		rows, err := c.Count(values)
		if err != nil {
			return 0, err
		}
		total += rows
	}
	return total, nil
}

// newCounters returns nil if a rule does not fit the schema.
func newCounters(rules []config.Rule, schema wire.Schema) (counters []*rule.Counter) {
	for _, def := range rules {
		c, err := rule.NewCounter(def, schema)
		if err != nil {
			return nil
		}
		counters = append(counters, c)
	}
	return counters
}

// readFeed reads the records that a hub has published.
func readFeed(feed client.Feed, entity string) recordReader {
	return func(ctx context.Context, scope wire.Scope, yield func([]countedRecord) error) error {
		q := wire.Query{View: wire.View{Scope: scope, Entities: []string{entity}}}
		schemas := map[string]wire.Schema{}
		for {
			fetched, err := client.Fetch(ctx, feed, q)
			if err != nil {
				return err
			}
			var page []countedRecord
			for _, m := range fetched.Messages {
				if _, known := schemas[m.Schema]; !known {
					schemas[m.Schema], err = feed.Schema(ctx, m.Schema)
					if err != nil {
						return err
					}
				}
				page = appendEntries(page, m, schemas[m.Schema])
			}
			if err := yield(page); err != nil || !fetched.Loading {
				return err
			}
			q.Cursor = fetched.Cursor
		}
	}
}

func appendEntries(page []countedRecord, m wire.Message, schema wire.Schema) []countedRecord {
	for _, entry := range m.Entries {
		if !entry.Op.Removes() {
			values := func() ([]wire.Value, error) { return schema.Values(entry.Data) }
			page = append(page, countedRecord{key: entry.Key, scope: m.Scope, schema: schema, values: values})
		}
	}
	return page
}

// readSource reads the records that an entity would have, from one snapshot of the source.
func readSource(s *site.Site, e source.Entity) recordReader {
	return func(ctx context.Context, _ wire.Scope, yield func([]countedRecord) error) error {
		read := func(_ source.Changes, tables source.Snapshot) error { return readSnapshot(ctx, tables, e, yield) }
		for attempt := 1; ; attempt++ {
			head, err := s.Hub.Head(ctx)
			if err != nil {
				return err
			}
			// The scan's new position is discarded, so the hub still gets every change.
			_, err = s.Source.Scan(ctx, s.Revision.Entities, head.Position, 1, read)
			if attempt == scanAttempts || !errors.Is(err, source.ErrRewound) {
				return err
			}
		}
	}
}

func readSnapshot(ctx context.Context, tables source.Snapshot, e source.Entity, yield func([]countedRecord) error) error {
	var after wire.Key
	for {
		keys, err := tables.Keys(ctx, e, after, censusPage)
		if err != nil || len(keys) == 0 {
			return err
		}
		var page []countedRecord
		err = tables.Read(ctx, e, keys, func(row [][]byte, tooLarge bool) error {
			page = append(page, recordOfRow(e, row, tooLarge))
			return nil
		})
		if err != nil {
			return err
		}
		if err := yield(page); err != nil {
			return err
		}
		after = keys[len(keys)-1]
	}
}

func recordOfRow(e source.Entity, row [][]byte, tooLarge bool) countedRecord {
	selected := wire.Schema{Columns: e.Selected}
	levels := make([]string, len(e.Scope))
	for i, name := range e.Scope {
		levels[i] = e.ScopeLevel(i, row[selected.Index(name)])
	}
	key := make(wire.Key, len(e.Schema.Key))
	for i, name := range e.Schema.Key {
		key[i] = string(row[selected.Index(name)])
	}
	values := make([]wire.Value, len(e.Schema.Columns))
	for i := range values {
		values[i] = wire.Value{Text: string(row[i]), Valid: row[i] != nil}
	}
	return countedRecord{key: key, scope: wire.NewScope(levels...), schema: e.Schema, values: func() ([]wire.Value, error) {
		if tooLarge {
			return nil, errors.New("the record is too large")
		}
		return values, nil
	}}
}
