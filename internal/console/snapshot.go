package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/console/account"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
)

const (
	parkedEach        = 100 // the most parked records that a snapshot keeps of one subscriber
	parkedSubscribers = 20  // the most subscribers whose parked records a snapshot or a page reads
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

// quietSince reports whether nothing has happened since an earlier snapshot, and nothing waits.
func (snap *snapshot) quietSince(last *snapshot) bool {
	if snap.Failure != "" || last.At.IsZero() || summarize(snap.subscribers).LagSeconds > 0 {
		return false
	}
	hub, before := snap.Status.Hub, last.Status.Hub
	return hub == nil || before != nil && hub.Batch == before.Batch && hub.Backlog == 0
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
	accounts, err := s.Store.Parent().Accounts().List(ctx)
	if err != nil {
		return err
	}
	accounts = slices.DeleteFunc(accounts, func(a account.Account) bool { return !a.Sees(s.Store.Name) })
	if len(accounts) == 0 {
		return nil // nobody can sign in to look at it
	}
	s, err = s.Current(ctx)
	if err != nil {
		return err
	}
	askedAt := time.Now()
	snap.Status, err = status.Read(ctx, s)
	if err != nil {
		return err
	}
	snap.At = time.Now()
	snap.subscribers = subscriberViews(s.Revision.Definitions, snap.Status, askedAt)
	for i := range snap.subscribers {
		snap.subscribers[i].root = taskRoot(s.Store.Name)
	}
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
		if sub.Parked > 0 && sub.def != nil && !sub.Outdated && asked < parkedSubscribers {
			records, _, _ := parkedQuery{limit: parkedEach}.read(ctx, s, *sub.def) // the status already reports a target that fails
			snap.parked = append(snap.parked, records...)
			asked++
		}
	}
	slices.SortStableFunc(snap.parked, func(a, b parkedRecord) int { return cmp.Compare(b.Version, a.Version) })
}
