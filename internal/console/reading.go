package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

const (
	parkedEach        = 100 // records that a reading keeps of one subscriber,
	parkedSubscribers = 20  // and of so many subscribers
	targetPatience    = 5 * time.Second
	staleAfter        = 20 * time.Second
)

// reading is how the site stood at one time. It never changes.
type reading struct {
	At      time.Time // zero before the first
	Failure string    // why the reading could not be renewed
	Status  status.Status

	subscribers []standing // by scope and name
	parked      []parkedRecord
	figures     map[wire.Scope]figures // for each scope that an account has

	began    time.Time
	took     time.Duration
	replaced chan struct{}
}

// parkedRecord is a record that one subscriber could not apply.
type parkedRecord struct {
	Subscriber string
	writer.Parked

	within wire.Scope // the subscriber's
}

// Stale reports whether the next reading is overdue, so that this one must not be taken for the present.
func (r *reading) Stale() bool {
	return r.Failure != "" || time.Since(r.At) > restAfter(r.took)+r.took+staleAfter
}

func (r *reading) await(ctx context.Context) {
	select {
	case <-r.replaced:
	case <-ctx.Done():
	}
}

// within returns the subscribers that a scope contains.
func (r *reading) within(scope wire.Scope) []standing {
	return slices.DeleteFunc(slices.Clone(r.subscribers), func(s standing) bool { return !scope.Contains(s.Scope) })
}

// read returns a new reading or, if the store fails, the last one with the reason.
func read(ctx context.Context, s *site.Site, last *reading) *reading {
	r := new(reading)
	if err := r.take(ctx, s, last); err != nil {
		*r = *last
		r.Failure = err.Error()
	}
	return r
}

func (r *reading) take(ctx context.Context, s *site.Site, last *reading) error {
	accounts, err := s.Store.Accounts().List(ctx)
	if err != nil || len(accounts) == 0 { // nobody could look at it
		return err
	}
	if s, err = s.Current(ctx); err != nil {
		return err
	}
	if r.Status, err = status.Read(ctx, s); err != nil {
		return err
	}
	orders, err := s.Store.DesiredState(ctx)
	if err != nil {
		return err
	}
	r.At, r.subscribers = time.Now(), standings(s.Revision.Definitions, r.Status, orders.Paused)
	r.readParked(ctx, s)
	r.figures = map[wire.Scope]figures{}
	for _, a := range accounts {
		if _, done := r.figures[a.Scope]; !done {
			if r.figures[a.Scope], err = last.figures[a.Scope].renewed(ctx, s, r, a.Scope); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reading) readParked(ctx context.Context, s *site.Site) {
	asked := 0
	for _, sub := range r.subscribers {
		if sub.Parked > 0 && sub.def != nil && asked < parkedSubscribers {
			records, _ := parkedOf(ctx, s, *sub.def, 0, parkedEach) // the status tells of a target that fails
			r.parked, asked = append(r.parked, records...), asked+1
		}
	}
	slices.SortStableFunc(r.parked, func(a, b parkedRecord) int { return cmp.Compare(b.Version, a.Version) })
}

// parkedOf reads some of a subscriber's parked records from its target.
func parkedOf(ctx context.Context, s *site.Site, def config.Subscriber, skip, limit int) (records []parkedRecord, err error) {
	ctx, stop := context.WithTimeout(ctx, targetPatience)
	defer stop()
	err = s.With(def, func(e *writer.Engine) error {
		for p, err := range e.Parked(ctx) {
			if err != nil || len(records) == limit {
				return err
			}
			if skip--; skip < 0 {
				records = append(records, parkedRecord{def.Name, p, def.Scope})
			}
		}
		return nil
	})
	return records, err
}
