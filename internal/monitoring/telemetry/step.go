// Package telemetry tells Prometheus and OpenTelemetry what a process does. Labels and spans hold
// names from the config and counts, never a row, a key, a secret or an error's text.
package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Step is one attempt of an activity.
type Step struct {
	Name     string
	Site     string
	Role     string // health.Hub or a subscriber
	Workflow string
	Attempt  int32
	Started  time.Time
	Failed   bool

	// The batches that it works on, if Last is not 0.
	Hub         string
	First, Last int64
}

// Counts is what a step got done.
type Counts struct {
	Transformed hub.Transformed
	Published   hub.Published
	Applied     writer.Result
}

// The counters belong to the process, and outlive a revision.
var (
	durations = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "tidings_step_duration_seconds", Help: "The time of each successful attempt of an activity.",
		Buckets: []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60},
	}, []string{"site", "step"})
	failures = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tidings_step_failures_total", Help: "Failed attempts of activities."}, []string{"site", "role", "step"})
	changes = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tidings_changes_total", Help: "Changes taken from the source."}, []string{"site"})
	entries = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tidings_entries_total", Help: "Entries added to the log."}, []string{"site"})
	messages = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tidings_messages_total", Help: "Messages given to the broker."}, []string{"site"})
	applied = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tidings_applied_total", Help: "Records that a subscriber has written, removed or parked.",
	}, []string{"site", "subscriber", "outcome"})
)

// Record notes a step that has just ended.
func Record(s Step, c Counts) {
	t := tracer.Load()
	if s.Failed {
		c = Counts{}
		failures.WithLabelValues(s.Site, s.Role, s.Name).Inc()
	} else {
		durations.WithLabelValues(s.Site, s.Name).Observe(time.Since(s.Started).Seconds())
	}
	var counts []attribute.KeyValue
	count := func(name string, n int, counter func() prometheus.Counter) {
		if n > 0 {
			counter().Add(float64(n))
		}
		if n > 0 && t != nil {
			counts = append(counts, attribute.Int("tidings."+name, n))
		}
	}
	count("changes", c.Transformed.Changes, func() prometheus.Counter { return changes.WithLabelValues(s.Site) })
	count("entries", c.Transformed.Entries, func() prometheus.Counter { return entries.WithLabelValues(s.Site) })
	count("messages", c.Published.Messages, func() prometheus.Counter { return messages.WithLabelValues(s.Site) })
	for outcome, n := range map[string]int{"written": c.Applied.Written, "removed": c.Applied.Removed, "parked": c.Applied.Parked} {
		count(outcome, n, func() prometheus.Counter { return applied.WithLabelValues(s.Site, s.Role, outcome) })
	}
	if t != nil {
		span(*t, s, counts)
	}
}
