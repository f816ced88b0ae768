package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
)

// task is a site that the console has opened. Tasks share only the store, so one that hangs delays no other.
type task struct {
	site      *site.Site
	monitor   *monitor
	verifying verifyTracker
	applying  sync.Mutex // one edit at a time touches the task's databases

	stopMonitor context.CancelFunc // the site is closed once the monitor has stopped
}

// taskSet keeps a task for each site of an installation. It is safe for concurrent use.
type taskSet struct {
	in       *site.Installation
	monitors sync.WaitGroup

	mu     sync.Mutex
	open   map[string]*task
	closed bool
}

// follow opens new sites and closes removed ones until ctx ends, so that the charts have a history before anyone looks.
// A request does not wait for it, but opens the task that it needs.
func (set *taskSet) follow(ctx context.Context) {
	for ctx.Err() == nil {
		set.reconcile(ctx)
		_ = sleep.For(ctx, idleInterval)
	}
}

// reconcile ignores failures, since a page that needs the task meets and shows them.
func (set *taskSet) reconcile(ctx context.Context) {
	sites, err := set.in.Store.Sites(ctx)
	if err != nil {
		return
	}
	for _, s := range sites {
		_, _, _ = set.get(ctx, s)
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	for name, t := range set.open {
		if !slices.ContainsFunc(sites, func(s store.Site) bool { return s.Name == name }) {
			t.stopMonitor()
			delete(set.open, name)
		}
	}
}

// get returns a site's task, and the site at its latest revision. It opens the site again if it has been removed and made
// anew, or has another source.
func (set *taskSet) get(ctx context.Context, s store.Site) (*task, *site.Site, error) {
	old := set.find(s.Name)
	if old != nil && old.site.Store.UID == s.UID {
		current, err := old.site.Current(ctx)
		if err != nil {
			return nil, nil, err
		}
		if old.site.Revision.Hub.SameSource(current.Revision.Hub) {
			return old, current, nil
		}
	}
	opened, err := set.in.Open(ctx, s.Name)
	if err != nil {
		return nil, nil, err
	}
	t := set.replace(old, opened)
	if t == nil {
		return nil, nil, errNoPage
	}
	return t, t.site, nil
}

// awaitProcess gives a process a moment to take up a new task, whose first page would otherwise say that none runs it.
func (set *taskSet) awaitProcess(ctx context.Context, name string) {
	ctx, stop := context.WithTimeout(ctx, actionWait)
	defer stop()
	sites, _ := set.in.Store.Sites(ctx) // the task's page shows a store that fails
	i := slices.IndexFunc(sites, func(s store.Site) bool { return s.Name == name })
	if i < 0 {
		return
	}
	for ctx.Err() == nil {
		reports, _ := health.Reports(ctx, sites[i])
		if len(reports) > 0 {
			return
		}
		_ = sleep.For(ctx, 100*time.Millisecond)
	}
}

// find returns nil if the task is not open.
func (set *taskSet) find(name string) *task {
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.open[name]
}

// replace starts a task for a site in place of an old one, which may be nil. If another request was first, it closes the site
// and returns that request's task. It returns nil once the set is closed.
func (set *taskSet) replace(old *task, s *site.Site) *task {
	set.mu.Lock()
	defer set.mu.Unlock()
	present := set.open[s.Store.Name]
	if set.closed || present != old {
		s.Close()
		return present
	}
	if old != nil {
		old.stopMonitor()
	}
	ctx, stop := context.WithCancel(context.Background())
	t := &task{site: s, monitor: newMonitor(s), stopMonitor: stop}
	set.open[s.Store.Name] = t
	set.monitors.Go(func() {
		t.monitor.run(ctx)
		s.Close()
	})
	return t
}

func (set *taskSet) close() {
	set.mu.Lock()
	set.closed = true
	for _, t := range set.open {
		t.stopMonitor()
	}
	clear(set.open)
	set.mu.Unlock()
	set.monitors.Wait()
}
