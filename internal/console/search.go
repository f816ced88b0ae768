package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
)

// The log has no index but its order, as any other would slow the sync. So a search reads it backwards
// in small steps until its time is up, and tells where to go on.
const (
	searchTime   = 120 * time.Millisecond
	stepBatches  = 200
	stepMessages = 50
	keptVersions = 9 // of a record in one scope; a list as long as this may have lost older ones
)

// search is one look through the log.
type search struct {
	sieve    store.Sieve
	since    time.Time
	until    time.Time
	first    int64 // the oldest batch to look at
	chooses  func(found) bool
	from     store.Spot // how far it has come
	likely   []int64    // the only batches that can have a match,
	indexed  int64      // from this one on
	finished bool

	found []found
}

// found is an entry of the log.
type found struct {
	wire.Entry
	Entity    string
	Scope     wire.Scope
	Batch     int64
	At        time.Time
	Published bool
}

// narrow restricts the search to the batches that the record table names for a record, as far back as
// that remembers.
func (s *search) narrow(places []store.Publication) {
	s.indexed = 0
	for _, place := range places {
		if !s.sieve.Scope.Contains(place.Scope) {
			continue
		}
		if s.likely = append(s.likely, place.Versions...); len(place.Versions) >= keptVersions {
			s.indexed = max(s.indexed, slices.Min(place.Versions))
		}
	}
}

// batches returns the next batches to look at, newest first.
func (s *search) batches() (next []int64) {
	for _, n := range s.likely {
		if n <= s.from.Batch && n >= max(s.first, s.indexed) && len(next) < stepBatches {
			next = append(next, n)
		}
	}
	if len(next) > 0 {
		return next
	}
	for n := min(s.from.Batch, s.indexed-1); n >= s.first && len(next) < stepBatches; n-- {
		next = append(next, n)
	}
	return next
}

func (s *search) run(ctx context.Context, view *store.View) error {
	deadline := time.Now().Add(searchTime)
	if err := s.bound(ctx, view); err != nil {
		return err
	}
	slices.SortFunc(s.likely, func(a, b int64) int { return cmp.Compare(b, a) })
	for steps := 0; ; steps++ {
		batches := s.batches()
		if s.finished = len(batches) == 0; s.finished || len(s.found) >= pageRows || steps > 0 && time.Now().After(deadline) {
			return nil
		}
		if err := s.step(ctx, view, batches); err != nil {
			return err
		}
	}
}

// bound turns the times into batches, and keeps the search within the log.
func (s *search) bound(ctx context.Context, view *store.View) (err error) {
	before, last := view.Head.LogFrom, view.Head.Batch
	if !s.since.IsZero() {
		if before, err = view.Before(ctx, s.since); err != nil {
			return err
		}
	}
	if !s.until.IsZero() {
		last, err = view.Before(ctx, s.until)
	}
	if s.first = max(s.first, before+1, view.Head.LogFrom+1); last < s.from.Batch {
		s.from = store.Spot{Batch: last}
	}
	return err
}

func (s *search) step(ctx context.Context, view *store.View, batches []int64) error {
	seen, err := view.Sight(ctx, batches, s.from, s.sieve, stepMessages)
	if err != nil {
		return err
	}
	for _, m := range seen {
		if len(s.found) >= pageRows {
			return nil
		}
		if s.from = m.Spot; m.Body == nil {
			continue
		}
		message, err := wire.ParseMessage(m.Body)
		if err != nil {
			return err
		}
		for _, e := range message.Entries {
			if f := (found{e, message.Entity, m.Scope, m.Batch, m.LoggedAt, m.Published}); s.chooses(f) {
				s.found = append(s.found, f)
			}
		}
	}
	if len(seen) < stepMessages {
		s.from = store.Spot{Batch: batches[len(batches)-1] - 1}
	}
	return nil
}
