package console

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/internal/site"
)

const (
	watchedPace   = 2 * time.Second  // between readings while a page asks for them
	unwatchedPace = 30 * time.Second // otherwise, so that the charts have a past
	restFactor    = 4                // the monitor rests this many times as long as a reading took,
	longestRest   = time.Minute      // but no longer than this
	briefWait     = 200 * time.Millisecond
	actionWait    = 3 * time.Second
)

// monitor takes the readings that all open pages share, so their number has no bearing on the load.
type monitor struct {
	site   *site.Site
	latest atomic.Pointer[reading]
	wanted chan struct{} // a page has asked
	urgent chan struct{} // something has been changed
}

func newMonitor(s *site.Site) *monitor {
	m := &monitor{site: s, wanted: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
	m.latest.Store(&reading{replaced: make(chan struct{})})
	return m
}

func (m *monitor) run(ctx context.Context) {
	for ctx.Err() == nil {
		last, began := m.latest.Load(), time.Now()
		next := read(ctx, m.site, last)
		next.began, next.took, next.replaced = began, time.Since(began), make(chan struct{})
		m.latest.Store(next)
		close(last.replaced)
		rest := restAfter(next.took)
		if next.At.IsZero() || m.rest(ctx, max(rest, watchedPace), nil) {
			m.rest(ctx, max(unwatchedPace, 4*rest), m.wanted)
		}
	}
}

func restAfter(took time.Duration) time.Duration { return min(restFactor*took, longestRest) }

// rest reports whether it lasted the whole time.
func (m *monitor) rest(ctx context.Context, d time.Duration, until chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case <-until:
	case <-m.urgent:
	case <-ctx.Done():
	}
	return false
}

// reading returns the latest reading. It waits briefly for a new one if nobody has been watching.
func (m *monitor) reading(ctx context.Context) *reading {
	r := m.latest.Load()
	signal(m.wanted)
	if time.Since(r.At) > 3*watchedPace {
		ctx, stop := context.WithTimeout(ctx, briefWait)
		defer stop()
		r.await(ctx)
	}
	return m.latest.Load()
}

// refresh waits a little for a reading that has seen what the caller has just changed.
func (m *monitor) refresh(ctx context.Context) {
	ctx, stop := context.WithTimeout(ctx, actionWait)
	defer stop()
	changed := time.Now()
	signal(m.urgent)
	for r := m.latest.Load(); r.began.Before(changed) && ctx.Err() == nil; r = m.latest.Load() {
		r.await(ctx)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
