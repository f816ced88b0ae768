package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidings/tidings/internal/site/status"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	subscriberLag     = describe("tidings_subscriber_lag_seconds", "The age of the oldest change that the target lacks.", "subscriber")
	subscriberState   = describe("tidings_subscriber_state", "1 for the state that the subscriber is in.", "subscriber", "state")
	subscriberStalls  = describe("tidings_subscriber_stalls", "The number of reasons for which the subscriber is stalled.", "subscriber")
	subscriberBatch   = describe("tidings_subscriber_batch", "The batch up to which the target has all its records.", "subscriber")
	subscriberParked  = describe("tidings_subscriber_parked", "Records that the target or the rules refuse.", "subscriber")
	subscriberSkipped = describe("tidings_subscriber_skipped_messages",
		"Malformed or foreign messages that its running processes have dropped.", "subscriber")
	subscriberKnown = describe("tidings_subscriber_known_timestamp_seconds",
		"When the target gave the batch and the parked count.", "subscriber")
	subscriberVerified = describe("tidings_subscriber_verified_timestamp_seconds",
		"When the target was last proven equal to the source.", "subscriber")
	subscriberDifferences = describe("tidings_subscriber_differences", "Differences that the last verify left.", "subscriber")
	consumerLag           = describe("tidings_consumer_lag_seconds",
		"The largest lag among a grant's holders, as the hub sees it.", "grant")

	hubLag         = describe("tidings_hub_lag_seconds", "The age of the oldest change that is in no batch.")
	hubState       = describe("tidings_hub_state", "1 for the state that the hub is in.", "state")
	hubStalls      = describe("tidings_hub_stalls", "The number of reasons for which the hub is stalled.")
	hubBatch       = describe("tidings_hub_batch", "The latest batch in the log.")
	hubBacklog     = describe("tidings_hub_backlog", "Changes that are in no batch, counted up to a million.")
	hubUnpublished = describe("tidings_hub_unpublished_batches", "Batches that are in the feed and not yet at the broker.")
	hubDrift       = describe("tidings_hub_drift", "Differences between the source's tables and the applied revision.")
	hubArchive     = describe("tidings_hub_archive_bytes", "The size of the archive table in the source, with its indexes.")
	entityDeferred = describe("tidings_entity_deferred", "Changes that are put off to later batches.", "entity")
	entityProblems = describe("tidings_entity_problems", "Records that cannot be published.", "entity")
	entityMended   = describe("tidings_entity_mended", "Records that the last audit found different with no change noted.", "entity")
	entityAudited  = describe("tidings_entity_audited_timestamp_seconds", "When its records were last proven equal.", "entity")

	sourceLogRetained = describe("tidings_hub_source_log_retained_bytes", "The WAL or binlog that the source retains for the hub.")
	sourceLogReader   = describe("tidings_hub_source_log_reader", "1 for the state of the reader of the source's log.", "state")

	serviceUp = describe("tidings_service_up", "1 if the site's processes reach Temporal or the broker.", "service")
	concerns  = describe("tidings_concerns", "The number of things for which tidings status --check would fail.")
	statusUp  = describe("tidings_status_up", "1 if the latest reading of the status succeeded, which needs the store.")
	statusAge = describe("tidings_status_age_seconds", "The time since that reading.")
	revision  = describe("tidings_revision", "The latest revision of the definitions.")
	processes = describe("tidings_processes", "The site's running processes.")
)

type gauges chan<- prometheus.Metric

func (g gauges) set(d *prometheus.Desc, value float64, labels ...string) {
	g <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
}

// report sends the gauges of a snapshot. It leaves out what is not known, since a zero would say that all is well.
func (g gauges) report(r snapshot) {
	if r.at.IsZero() {
		g.set(statusUp, 0)
		return
	}
	g.set(statusUp, 1)
	g.set(statusAge, time.Since(r.at).Seconds())
	g.set(revision, float64(r.status.Revision))
	g.set(processes, float64(len(r.status.Processes)))
	g.set(concerns, float64(len(r.status.Concerns())))
	g.service("temporal", r.status.Temporal)
	g.service("broker", r.status.Broker)
	for _, s := range r.status.Subscribers {
		g.subscriber(s)
	}
	worst := map[string]float64{} // by grant, since holders choose their own names
	for _, c := range r.status.Consumers {
		if c.State != status.Unseen {
			worst[c.Grant] = max(worst[c.Grant], c.LagSeconds)
		}
	}
	for grant, lag := range worst {
		g.set(consumerLag, lag, grant)
	}
	if r.status.Hub != nil {
		g.hub(r.status.Hub)
	}
}

// setTime leaves out the zero time.
func (g gauges) setTime(d *prometheus.Desc, t time.Time, labels ...string) {
	if !t.IsZero() {
		g.set(d, float64(t.Unix()), labels...)
	}
}

// setLag leaves out a lag of 0 while an end cannot be asked.
func (g gauges) setLag(d *prometheus.Desc, a status.Activity, labels ...string) {
	if !a.Stale || a.LagSeconds > 0 {
		g.set(d, a.LagSeconds, labels...)
	}
}

func (g gauges) service(name string, s status.Service) {
	switch s.State {
	case status.Up:
		g.set(serviceUp, 1, name)
	case status.Down:
		g.set(serviceUp, 0, name)
	}
}

func (g gauges) subscriber(s status.SubscriberStatus) {
	g.setLag(subscriberLag, s.Activity, s.Name)
	g.set(subscriberState, 1, s.Name, string(s.State))
	g.set(subscriberStalls, float64(len(s.Stalls)), s.Name)
	g.set(subscriberSkipped, float64(s.Skipped), s.Name)
	g.set(subscriberDifferences, float64(s.Differences), s.Name)
	g.setTime(subscriberVerified, s.VerifiedAt, s.Name)
	g.setTime(subscriberKnown, s.KnownAt, s.Name)
	if !s.KnownAt.IsZero() {
		g.set(subscriberBatch, float64(s.Batch), s.Name)
		g.set(subscriberParked, float64(s.Parked), s.Name)
	}
}

func (g gauges) hub(h *status.HubStatus) {
	g.setLag(hubLag, h.Activity)
	g.set(hubState, 1, string(h.State))
	g.set(hubStalls, float64(len(h.Stalls)))
	g.set(hubBatch, float64(h.Batch))
	if !h.Stale || h.Backlog > 0 {
		g.set(hubBacklog, float64(h.Backlog))
	}
	g.set(hubUnpublished, float64(h.Unpublished))
	g.set(hubDrift, float64(len(h.Drift)))
	if h.Archive != nil {
		g.set(hubArchive, float64(h.Archive.Bytes))
	}
	if h.SourceLog != nil {
		g.set(sourceLogRetained, float64(h.SourceLog.RetainedBytes))
		g.set(sourceLogReader, 1, string(h.SourceLog.Reader))
	}
	for _, e := range h.Entities {
		g.set(entityDeferred, float64(e.Deferred), e.Name)
		g.set(entityProblems, float64(e.Problems), e.Name)
		g.set(entityMended, float64(e.Mended), e.Name)
		g.setTime(entityAudited, e.ProvenAt(), e.Name)
	}
}
