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
	parkedEach        = 100 // the most parked records that a snapshot keeps of one subscriber
	parkedSubscribers = 20  // the most subscribers whose parked records it reads
	targetTimeout     = 5 * time.Second
	staleAfter        = 20 * time.Second
)

// snapshot is the state of the site at one time. It is never modified once the monitor has published it.
type snapshot struct {
	At      time.Time // zero until a snapshot has been taken
	Failure string    // why the latest attempt to take one failed; the other fields are then the previous snapshot's
	Status  status.Status

	subscribers []subscriberView // by scope and name
	parked      []parkedRecord
	chartData   map[wire.Scope]chartData // for each scope that an account has

	began    time.Time
	took     time.Duration
	replaced chan struct{} // closed when the next snapshot is published
}

// parkedRecord is a record that one subscriber could not apply.
type parkedRecord struct {
	Subscriber string
	writer.Parked

	within wire.Scope // the subscriber's
}

// Stale reports whether the next snapshot is overdue, so that this one must not be shown as the present state.
func (snap *snapshot) Stale() bool {
	return snap.Failure != "" || time.Since(snap.At) > pauseAfter(snap.took)+snap.took+staleAfter
}

// waitForNext waits until a newer snapshot is published, or ctx ends.
func (snap *snapshot) waitForNext(ctx context.Context) {
	select {
	case <-snap.replaced:
	case <-ctx.Done():
	}
}

// within returns the subscribers that a scope contains.
func (snap *snapshot) within(scope wire.Scope) []subscriberView {
	return slices.DeleteFunc(slices.Clone(snap.subscribers), func(s subscriberView) bool { return !scope.Contains(s.Scope) })
}

// takeSnapshot returns a new snapshot or, if the store fails, a copy of the last one with the reason.
func takeSnapshot(ctx context.Context, s *site.Site, last *snapshot) *snapshot {
	snap := new(snapshot)
	if err := snap.fill(ctx, s, last); err != nil {
		*snap = *last
		snap.Failure = err.Error()
	}
	return snap
}

func (snap *snapshot) fill(ctx context.Context, s *site.Site, last *snapshot) error {
	accounts, err := s.Store.Accounts().List(ctx)
	if err != nil {
		return err
	}
	if len(accounts) == 0 {
		return nil // nobody can sign in to look at it
	}
	s, err = s.Current(ctx)
	if err != nil {
		return err
	}
	snap.Status, err = status.Read(ctx, s)
	if err != nil {
		return err
	}
	desired, err := s.Store.DesiredState(ctx)
	if err != nil {
		return err
	}
	snap.At = time.Now()
	snap.subscribers = subscriberViews(s.Revision.Definitions, snap.Status, desired.Paused)
	snap.readParked(ctx, s)
	snap.chartData = map[wire.Scope]chartData{}
	for _, a := range accounts {
		if _, exists := snap.chartData[a.Scope]; exists {
			continue
		}
		snap.chartData[a.Scope], err = last.chartData[a.Scope].updated(ctx, s, snap, a.Scope)
		if err != nil {
			return err
		}
	}
	return nil
}

func (snap *snapshot) readParked(ctx context.Context, s *site.Site) {
	asked := 0
	for _, sub := range snap.subscribers {
		if sub.Parked > 0 && sub.def != nil && asked < parkedSubscribers {
			records, _ := readParkedFrom(ctx, s, *sub.def, 0, parkedEach) // the status already reports a target that fails
			snap.parked = append(snap.parked, records...)
			asked++
		}
	}
	slices.SortStableFunc(snap.parked, func(a, b parkedRecord) int { return cmp.Compare(b.Version, a.Version) })
}

// readParkedFrom reads some of a subscriber's parked records from its target.
func readParkedFrom(ctx context.Context, s *site.Site, def config.Subscriber, skip, limit int) (records []parkedRecord, err error) {
	ctx, stop := context.WithTimeout(ctx, targetTimeout)
	defer stop()
	err = s.With(def, func(e *writer.Engine) error {
		for p, err := range e.Parked(ctx) {
			if err != nil || len(records) == limit {
				return err
			}
			if skip > 0 {
				skip--
				continue
			}
			records = append(records, parkedRecord{Subscriber: def.Name, Parked: p, within: def.Scope})
		}
		return nil
	})
	return records, err
}
