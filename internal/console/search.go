package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
)

// The log is indexed only by its order, because any other index would slow the sync. So a search reads it backwards
// in small steps until its time is up, and then offers a position from which to continue.
const (
	searchTime   = 120 * time.Millisecond
	stepBatches  = 200
	stepMessages = 50
	keptVersions = 9 // batches that the record table lists for a record in one scope; a full list may have lost older ones
)

// search is one backward pass through the log.
type search struct {
	filter  store.MessageFilter // selects messages, in the store
	matches func(logEntry) bool // selects entries of those messages
	since   time.Time
	until   time.Time // exclusive
	first   int64     // the oldest batch to look at

	// From batch indexedFrom on, only the candidates can have a match. Older batches are all read.
	candidates  []int64
	indexedFrom int64

	from     store.LogPosition // where the next step starts
	finished bool
	found    []logEntry

	logStart time.Time // zero unless the search goes back that far
	pruned   bool      // the log has had earlier batches
}

// logEntry is an entry of the log, with what its message and its batch say of it.
type logEntry struct {
	wire.Entry
	Entity    string
	Scope     wire.Scope
	Batch     int64
	At        time.Time
	Published bool
}

// narrow restricts the search to the batches that the record table lists for a record, as far back as those lists reach.
func (s *search) narrow(places []store.Publication) {
	s.indexedFrom = 0
	for _, place := range places {
		if !s.filter.Scope.Contains(place.Scope) {
			continue
		}
		s.candidates = append(s.candidates, place.Versions...)
		if len(place.Versions) >= keptVersions {
			s.indexedFrom = max(s.indexedFrom, slices.Min(place.Versions))
		}
	}
}

// batches returns the next batches to look at, newest first.
func (s *search) batches() (next []int64) {
	for _, n := range s.candidates {
		if n <= s.from.Batch && n >= max(s.first, s.indexedFrom) && len(next) < stepBatches {
			next = append(next, n)
		}
	}
	if len(next) > 0 {
		return next
	}
	for n := min(s.from.Batch, s.indexedFrom-1); n >= s.first && len(next) < stepBatches; n-- {
		next = append(next, n)
	}
	return next
}

// run searches until it has a page of entries, reaches the oldest batch or runs out of time. It takes at least one step.
func (s *search) run(ctx context.Context, view *store.View) error {
	deadline := time.Now().Add(searchTime)
	if err := s.applyBounds(ctx, view); err != nil {
		return err
	}
	slices.SortFunc(s.candidates, func(a, b int64) int { return cmp.Compare(b, a) })
	for steps := 0; ; steps++ {
		batches := s.batches()
		s.finished = len(batches) == 0
		outOfTime := steps > 0 && time.Now().After(deadline)
		if s.finished || len(s.found) >= pageRows || outOfTime {
			return nil
		}
		if err := s.step(ctx, view, batches); err != nil {
			return err
		}
	}
}

// applyBounds turns the times into batches, and keeps the search within the log.
func (s *search) applyBounds(ctx context.Context, view *store.View) (err error) {
	before := view.Head.LogFrom
	if !s.since.IsZero() {
		before, err = view.Before(ctx, s.since)
		if err != nil {
			return err
		}
	}
	last := view.Head.Batch
	if !s.until.IsZero() {
		last, err = view.Before(ctx, s.until)
		if err != nil {
			return err
		}
	}
	s.first = max(s.first, before+1, view.Head.LogFrom+1)
	if last < s.from.Batch {
		s.from = store.LogPosition{Batch: last}
	}
	s.pruned = view.Head.LogFrom > 0
	if s.first == view.Head.LogFrom+1 {
		s.logStart, err = view.LogStart(ctx)
	}
	return err
}

func (s *search) step(ctx context.Context, view *store.View, batches []int64) error {
	seen, err := view.SearchMessages(ctx, batches, s.from, s.filter, stepMessages)
	if err != nil {
		return err
	}
	for _, m := range seen {
		if len(s.found) >= pageRows {
			return nil
		}
		s.from = m.LogPosition
		if m.Body == nil {
			continue // the filter has rejected it
		}
		message, err := wire.ParseMessage(m.Body)
		if err != nil {
			return err
		}
		for _, e := range message.Entries {
			entry := logEntry{Entry: e, Entity: message.Entity, Scope: m.Scope, Batch: m.Batch, At: m.LoggedAt, Published: m.Published}
			if s.matches(entry) {
				s.found = append(s.found, entry)
			}
		}
	}
	if len(seen) < stepMessages {
		s.from = store.LogPosition{Batch: batches[len(batches)-1] - 1}
	}
	return nil
}
