package workers

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/monitoring/telemetry"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
)

const revisionPoll = 500 * time.Millisecond

// runner starts and stops an installation's sites as they appear in the store and leave it. It never waits for one of them.
type runner struct {
	in       *site.Installation
	temporal *Temporal
	metrics  *telemetry.Metrics
	options  Options

	started chan struct{}                          // closed once each of the first sites runs, or has failed to open
	sites   atomic.Pointer[map[string]*siteRunner] // by name; replaced, never changed
	running sync.WaitGroup
}

func newRunner(in *site.Installation, t *Temporal, metrics *telemetry.Metrics, o Options) *runner {
	r := &runner{in: in, temporal: t, metrics: metrics, options: o, started: make(chan struct{})}
	r.sites.Store(&map[string]*siteRunner{})
	return r
}

func (r *runner) current() map[string]*siteRunner { return *r.sites.Load() }

// run returns once the context has ended and every site has stopped.
func (r *runner) run(ctx context.Context) {
	defer r.running.Wait()
	var followed map[string]store.SiteState
	step := func(ctx context.Context) error {
		states, err := r.in.Store.States(ctx, slices.Collect(maps.Keys(r.current())))
		if err != nil {
			for _, sr := range r.current() {
				sr.wake() // to meet the failure, and show it
			}
			return err
		}
		if reflect.DeepEqual(states, followed) {
			return nil
		}
		followed, err = r.follow(ctx)
		return err
	}
	board := health.NewBoard()
	board.RetryUntilOK(ctx, health.Process, "sites", step)
	first := r.current()
	r.running.Go(func() {
		for _, sr := range first {
			<-sr.tried
		}
		close(r.started)
	})
	for sleep.Tick(ctx, revisionPoll, nil) == nil {
		board.RetryUntilOK(ctx, health.Process, "sites", step)
	}
}

// follow brings the running sites in step with the store, and returns the states that it has followed.
func (r *runner) follow(ctx context.Context) (map[string]store.SiteState, error) {
	old := r.current()
	states, err := r.in.Store.States(ctx, slices.Collect(maps.Keys(old))) // first, so that a later change is followed again
	if err != nil {
		return nil, err
	}
	names, err := r.in.Names(ctx)
	if err != nil {
		return nil, err
	}
	sites := map[string]*siteRunner{}
	for _, name := range names {
		if r.options.Hub != "" && name != r.options.Hub {
			continue
		}
		sr, uid := old[name], states[name].UID
		if sr != nil && sr.uid == "" { // it has not joined the installation, so the first reading left it out
			sr.uid = uid
		}
		if sr == nil || sr.uid != uid {
			sr = r.start(ctx, name, uid, sr)
		}
		sr.wake()
		sites[name] = sr
	}
	r.sites.Store(&sites)
	for name, sr := range old {
		if sites[name] != sr {
			sr.cancel()
		}
	}
	return states, nil
}

// start runs a site once the one that had its name, which may be nil, has stopped.
func (r *runner) start(ctx context.Context, name, uid string, previous *siteRunner) *siteRunner {
	sr := newSiteRunner(r, name, uid)
	r.running.Add(1)
	sr.role = startRole(ctx, config.Subscriber{}, func(ctx context.Context) {
		defer r.running.Done()
		if previous != nil {
			previous.stop()
		}
		sr.run(ctx)
	})
	return sr
}
