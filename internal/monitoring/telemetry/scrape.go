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

// Metrics serves a site's metrics. It reads the status only when scraped, and never once ctx has ended.
func Metrics(ctx context.Context, siteName string, read func(context.Context) (status.Status, error)) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	prometheus.WrapRegistererWith(prometheus.Labels{"site": siteName}, registry).
		MustRegister(durations, failures, changes, entries, messages, applied, &statusCollector{ctx: ctx, read: read})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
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
