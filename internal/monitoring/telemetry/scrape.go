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
	scrapePatience  = time.Second // then a scrape answers with the last reading
	readingPatience = 2 * time.Minute
	shortestRest    = 2 * time.Second
	restFactor      = 4 // a slow reading is repeated seldom enough to take a fifth of the time
)

// Metrics serves a site's metrics. It reads the status only when scraped, and never once ctx has ended.
func Metrics(ctx context.Context, siteName string, read func(context.Context) (status.Status, error)) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	prometheus.WrapRegistererWith(prometheus.Labels{"site": siteName}, registry).
		MustRegister(durations, failures, changes, entries, messages, applied, &watcher{ctx: ctx, read: read})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// watcher shares one reading of the status between scrapes.
type watcher struct {
	ctx  context.Context
	read func(context.Context) (status.Status, error)

	mu      sync.Mutex
	last    reading
	due     time.Time
	pending chan struct{} // closed when the reading under way has ended
}

type reading struct {
	status status.Status
	at     time.Time // zero if it failed
}

func (w *watcher) Describe(chan<- *prometheus.Desc) {}

func (w *watcher) Collect(metrics chan<- prometheus.Metric) {
	if pending := w.refresh(); pending != nil {
		select {
		case <-pending:
		case <-time.After(scrapePatience):
		}
	}
	w.mu.Lock()
	last := w.last
	w.mu.Unlock()
	gauges(metrics).report(last)
}

// refresh returns nil if the last reading will do.
func (w *watcher) refresh() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending == nil && !time.Now().Before(w.due) && w.ctx.Err() == nil {
		w.pending = make(chan struct{})
		go w.take()
	}
	return w.pending
}

func (w *watcher) take() {
	ctx, stop := context.WithTimeout(w.ctx, readingPatience)
	defer stop()
	started := time.Now()
	current, err := w.read(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last, w.due = reading{current, time.Now()}, time.Now().Add(min(max(shortestRest, restFactor*time.Since(started)), time.Minute))
	if err != nil {
		slog.Debug("the metrics lack the status", "error", err) // the roles report a store that is out of reach
		w.last, w.due = reading{}, time.Now().Add(shortestRest)
	}
	close(w.pending)
	w.pending = nil
}
