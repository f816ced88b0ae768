package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tidings/tidings/internal/site/status"
)

const (
	scrapeTimeout = time.Second // after this, a scrape answers with the previous snapshot
	statusTimeout = 2 * time.Minute

	// The pause between two reads of the status is pauseFactor times the last read's duration, within these bounds.
	// So reading takes at most about a fifth of the time.
	pauseFactor = 4
	minPause    = 2 * time.Second
	maxPause    = time.Minute
)

// Metrics serves the metrics of a process's sites, which the label "site" tells apart. It is safe for concurrent use.
type Metrics struct {
	http.Handler
	sites sync.Map // of *statusCollector, by name
}

// NewMetrics returns the metrics of a process without a site.
func NewMetrics() *Metrics {
	m := new(Metrics)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(durations, failures, changes, entries, messages, applied, sitesCollector{sites: &m.sites})
	m.Handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	return m
}

// Add serves a site's gauges until remove is called. It reads the status only when scraped, and never once ctx has ended.
func (m *Metrics) Add(ctx context.Context, site string, read func(context.Context) (status.Status, error)) (remove func()) {
	for _, counter := range []*prometheus.CounterVec{changes, entries, messages} {
		counter.WithLabelValues(site) // starts it at 0
	}
	collector := &statusCollector{ctx: ctx, read: read}
	m.sites.Store(site, collector)
	return func() { m.sites.CompareAndDelete(site, collector) }
}

// sitesCollector collects all sites at once, so that a slow one delays no other.
type sitesCollector struct{ sites *sync.Map }

func (c sitesCollector) Describe(chan<- *prometheus.Desc) {}

func (c sitesCollector) Collect(metrics chan<- prometheus.Metric) {
	var all sync.WaitGroup
	for site, collector := range c.sites.Range {
		labelled := prometheus.WrapCollectorWith(prometheus.Labels{"site": site.(string)}, collector.(*statusCollector))
		all.Go(func() { labelled.Collect(metrics) })
	}
	all.Wait()
}

// statusCollector is a Prometheus collector that shares one snapshot of the status between scrapes.
type statusCollector struct {
	ctx  context.Context
	read func(context.Context) (status.Status, error)

	mu      sync.Mutex
	last    snapshot
	due     time.Time     // when the status may be read again
	pending chan struct{} // closed when the read in progress has ended
}

// snapshot is the status at one time.
type snapshot struct {
	status status.Status
	at     time.Time // zero if it failed
}

func (w *statusCollector) Describe(chan<- *prometheus.Desc) {}

func (w *statusCollector) Collect(metrics chan<- prometheus.Metric) {
	if pending := w.refresh(); pending != nil {
		select {
		case <-pending:
		case <-time.After(scrapeTimeout):
		}
	}
	w.mu.Lock()
	last := w.last
	w.mu.Unlock()
	gauges(metrics).report(last)
}

// refresh starts a read of the status if one is due. It returns a channel that is closed when the read in progress
// ends, or nil if there is none.
func (w *statusCollector) refresh() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending == nil && !time.Now().Before(w.due) && w.ctx.Err() == nil {
		w.pending = make(chan struct{})
		go w.readStatus()
	}
	return w.pending
}

func (w *statusCollector) readStatus() {
	ctx, stop := context.WithTimeout(w.ctx, statusTimeout)
	defer stop()
	started := time.Now()
	current, err := w.read(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		slog.Debug("the metrics lack the status", "error", err) // the roles report a store that is out of reach
		w.last = snapshot{}
		w.due = time.Now().Add(minPause)
	} else {
		w.last = snapshot{status: current, at: time.Now()}
		pause := min(max(minPause, pauseFactor*time.Since(started)), maxPause)
		w.due = time.Now().Add(pause)
	}
	close(w.pending)
	w.pending = nil
}
