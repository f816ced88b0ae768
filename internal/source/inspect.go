package source

import (
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// Inspector is a source that can be read outside a scan.
type Inspector interface {
	// Inspect calls read with the present state of the database. It writes nothing.
	Inspect(ctx context.Context, read func(Snapshot) error) error
}

// IndirectHistorian is a source that lists the changes which name no record: those of watched tables, and those of a whole table.
type IndirectHistorian interface {
	Inspector

	// IndirectChanges returns up to limit such changes of an entity that were made by a time, newest first.
	// It looks among the latest SearchedChanges rows of the work table, and as many of the archive.
	IndirectChanges(ctx context.Context, e Entity, until time.Time, limit int) ([]Trace, error)
}

// The bounds on what one search for indirect changes asks of the source.
const (
	SearchedChanges = 100_000

	maxCandidates = 1000
	maxLookups    = 48
	maxLookupKeys = 20_000 // a change that touches so many records is taken to touch every one
)

// IndirectHistory returns up to limit of the latest indirect changes, made by a time, that touch a record. A watch's query
// runs on the tables as they are now. The bounds on the search may leave older changes out.
func IndirectHistory(ctx context.Context, s IndirectHistorian, e Entity, key wire.Key, until time.Time, limit int) ([]Trace, error) {
	candidates, err := s.IndirectChanges(ctx, e, until, maxCandidates)
	if err != nil || len(candidates) == 0 {
		return nil, err
	}
	search := indirectSearch{entity: e, key: key, limit: limit}
	err = s.Inspect(ctx, func(snapshot Snapshot) error { return search.bisect(ctx, snapshot, candidates) })
	return search.found, err
}

// indirectSearch finds the changes that touch one record. Few do, so it asks about many at once and halves the groups that match.
type indirectSearch struct {
	entity  Entity
	key     wire.Key
	limit   int
	lookups int
	found   []Trace
}

func (s *indirectSearch) bisect(ctx context.Context, snapshot Snapshot, group []Trace) error {
	if len(s.found) == s.limit || s.lookups >= maxLookups {
		return nil
	}
	touches, err := s.touches(ctx, snapshot, group)
	if err != nil || !touches {
		return err
	}
	if len(group) == 1 {
		s.found = append(s.found, group[0])
		return nil
	}
	half := len(group) / 2
	if err := s.bisect(ctx, snapshot, group[:half]); err != nil {
		return err
	}
	return s.bisect(ctx, snapshot, group[half:])
}

func (s *indirectSearch) touches(ctx context.Context, snapshot Snapshot, group []Trace) (bool, error) {
	byTable := map[string][]Change{}
	for _, t := range group {
		if t.Whole {
			return true, nil
		}
		byTable[t.Table] = append(byTable[t.Table], Change{Entity: s.entity.Name, Op: Update, Table: t.Table, Values: t.Values})
	}
	for table, changes := range byTable {
		s.lookups++
		keys, err := snapshot.Lookup(ctx, s.entity, table, changes, maxLookupKeys)
		if err != nil {
			return false, err
		}
		if len(keys) >= maxLookupKeys || slices.ContainsFunc(keys, func(k wire.Key) bool { return slices.Equal(k, s.key) }) {
			return true, nil
		}
	}
	return false, nil
}
