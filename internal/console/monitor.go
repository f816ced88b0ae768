package console

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
)

const (
	activeInterval = 2 * time.Second  // between snapshots while pages ask for them
	idleInterval   = 30 * time.Second // between snapshots otherwise, so that the charts have a history
	quietInterval  = 3 * time.Minute  // in place of idleInterval while nothing changes
	listInterval   = 10 * time.Second // while only the list of tasks asks, which it does of every task

	// After a slow snapshot the monitor pauses pauseFactor times as long as it took, up to maxPause.
	pauseFactor = 4
	maxPause    = time.Minute

	pageWait   = 200 * time.Millisecond // how long a page waits for a new snapshot
	actionWait = 3 * time.Second        // how long an action waits for a snapshot that shows its effect
)

// monitor takes the snapshots that all open pages share, so more pages put no more load on the databases.
type monitor struct {
	site   *site.Site
	latest atomic.Pointer[snapshot]
	wanted chan struct{} // ends the idle interval: someone has asked for a snapshot
	urgent chan struct{} // ends the active interval: an action has changed the site
}

func newMonitor(s *site.Site) *monitor {
	m := &monitor{site: s, wanted: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
	m.latest.Store(&snapshot{replaced: make(chan struct{})})
	return m
}

// run takes snapshots until ctx ends.
func (m *monitor) run(ctx context.Context) {
	for ctx.Err() == nil {
		drain(m.urgent) // this snapshot shows every change so far
		last := m.latest.Load()
		began := time.Now()
		next := takeSnapshot(ctx, m.site, last)
		next.began = began
		next.took = time.Since(began)
		next.replaced = make(chan struct{})
		m.latest.Store(next)
		close(last.replaced)

		pause := pauseAfter(next.took)
		if !next.At.IsZero() { // while there is no snapshot, a page that asks for one must not wait
			_ = sleep.OrWake(ctx, max(pause, activeInterval), m.urgent)
		}
		idle := idleInterval
		if next.quietSince(last) {
			idle = quietInterval
		}
		_ = sleep.OrWake(ctx, max(4*pause, idle), m.wanted)
	}
}

func pauseAfter(took time.Duration) time.Duration { return min(pauseFactor*took, maxPause) }

// snapshot returns the latest snapshot. If that is old because no page was open, it waits briefly for a new one.
func (m *monitor) snapshot(ctx context.Context) *snapshot {
	snap := m.latest.Load()
	signal(m.wanted)
	if time.Since(snap.At) > 3*activeInterval {
		ctx, stop := context.WithTimeout(ctx, pageWait)
		defer stop()
		snap.waitForNext(ctx)
	}
	return m.latest.Load()
}

// glance is snapshot for the list of tasks, which is content with an older one.
func (m *monitor) glance(ctx context.Context) *snapshot {
	snap := m.latest.Load()
	if time.Since(snap.At) < listInterval {
		return snap
	}
	if snap.Stale() {
		return m.snapshot(ctx)
	}
	signal(m.wanted)
	return snap
}

// refresh waits up to actionWait for a snapshot that includes what the caller has just changed.
func (m *monitor) refresh(ctx context.Context) {
	ctx, stop := context.WithTimeout(ctx, actionWait)
	defer stop()
	changed := time.Now()
	signal(m.urgent)
	signal(m.wanted)
	for snap := m.latest.Load(); snap.began.Before(changed) && ctx.Err() == nil; snap = m.latest.Load() {
		snap.waitForNext(ctx)
	}
}

func drain(c chan struct{}) {
	select {
	case <-c:
	default:
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
