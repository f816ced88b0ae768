package activities

import (
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/monitoring/telemetry"
)

// BatchRef names a batch.
type BatchRef struct {
	Batch int64 `json:"batch"`
}

// ScanResult is the result of Scan.
type ScanResult struct {
	hub.Scanned
	Timing
}

// Scan fixes which committed changes make the batch, and reads their records. It changes nothing.
func (h *Hub) Scan(ctx context.Context, ref BatchRef) (ScanResult, error) {
	a := h.startBatchAttempt(ctx, ref)
	scanned, err := h.Hub.Scan(ctx, ref.Batch)
	return ScanResult{Scanned: scanned, Timing: a.timing()}, a.end(ctx, telemetry.Counts{}, err)
}

// TransformResult is the result of Transform.
type TransformResult struct {
	hub.Transformed
	Timing
}

// Transform turns the records into messages, and appends those to the log. A repeat reports the logged batch.
func (h *Hub) Transform(ctx context.Context, ref BatchRef) (TransformResult, error) {
	a := h.startBatchAttempt(ctx, ref)
	transformed, err := h.Hub.Transform(ctx, ref.Batch)
	return TransformResult{Transformed: transformed, Timing: a.timing()}, a.end(ctx, telemetry.Counts{Transformed: transformed}, err)
}

// PublishResult is the result of Publish.
type PublishResult struct {
	hub.Published
	Timing
}

// Publish returns once the broker has the batch and all before it. The same messages may go out again.
func (h *Hub) Publish(ctx context.Context, ref BatchRef) (PublishResult, error) {
	a := h.startBatchAttempt(ctx, ref)
	published, err := h.Hub.Publish(ctx, ref.Batch)
	return PublishResult{Published: published, Timing: a.timing()}, a.end(ctx, telemetry.Counts{Published: published}, err)
}

// MarkNotifiedResult is the result of MarkNotified.
type MarkNotifiedResult struct {
	hub.Notified
	Timing
}

// MarkNotified tells the source that the batch is published, which frees its changes for the archive.
func (h *Hub) MarkNotified(ctx context.Context, ref BatchRef) (MarkNotifiedResult, error) {
	a := h.startBatchAttempt(ctx, ref)
	notified, err := h.Hub.MarkNotified(ctx, ref.Batch)
	return MarkNotifiedResult{Notified: notified, Timing: a.timing()}, a.end(ctx, telemetry.Counts{}, err)
}

// RepublishResult is the result of Republish.
type RepublishResult struct {
	PublishResult
	RunID string `json:"run_id"` // of the workflow run that sent the messages
}

// Republish sends a logged batch's messages again.
func (h *Hub) Republish(ctx context.Context, ref BatchRef) (RepublishResult, error) {
	a := startAttempt(ctx, h.Board, health.Hub)
	published, err := h.Hub.Replay(ctx, ref.Batch)
	result := RepublishResult{
		PublishResult: PublishResult{Published: published, Timing: a.timing()},
		RunID:         activity.GetInfo(ctx).WorkflowExecution.RunID,
	}
	return result, a.end(ctx, telemetry.Counts{Published: published}, err)
}

// startBatchAttempt starts an attempt that belongs to a batch's trace.
func (h *Hub) startBatchAttempt(ctx context.Context, ref BatchRef) *attempt {
	a := startAttempt(ctx, h.Board, health.Hub)
	a.Hub = h.Name
	a.First, a.Last = ref.Batch, ref.Batch
	return a
}
