package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const maxLinks = 32

// tracer is nil while traces are off.
var tracer atomic.Pointer[trace.Tracer]

// StartTracing exports spans if the OTEL_ variables ask for it. stop flushes the spans that are still buffered.
func StartTracing(ctx context.Context) (stop func(context.Context), err error) {
	if wanted, err := tracesWanted(); !wanted {
		return func(context.Context) {}, err
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { slog.Warn("traces are being lost", "error", err) }))
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("the OTEL_EXPORTER_OTLP_ variables: %w", err)
	}
	self, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "tidings")),
		resource.WithHost(), resource.WithProcessPID(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(self), sdk.WithIDGenerator(idGenerator{}))
	tracer.Store(new(provider.Tracer("github.com/tidings/tidings")))
	return func(ctx context.Context) {
		tracer.Store(nil)
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

func tracesWanted() (bool, error) {
	otlp := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch exporter := os.Getenv("OTEL_TRACES_EXPORTER"); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none", exporter == "" && otlp("ENDPOINT") == "":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; tidings has only otlp and none", exporter)
	case otlp("PROTOCOL") == "grpc":
		return false, errors.New("tidings sends OTLP only over HTTP; " +
			"set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf, and the endpoint to the collector's HTTP port")
	}
	return true, nil
}

// rootOf returns the span that starts a batch's trace. Every process derives the same one, so no
// context has to travel through the broker or the feed.
func rootOf(hub string, batch int64) trace.SpanContext {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/batch/%d", hub, batch))
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID(sum[:16]), SpanID: trace.SpanID(sum[16:24])})
}

// idGenerator makes random ids, except for a root span whose ids the context carries under rootKey.
type idGenerator struct{}

type rootKey struct{}

func (g idGenerator) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	if root, ok := ctx.Value(rootKey{}).(trace.SpanContext); ok {
		return root.TraceID(), root.SpanID()
	}
	_, _ = rand.Read(id[:])
	return id, g.NewSpanID(ctx, id)
}

func (idGenerator) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	_, _ = rand.Read(id[:])
	return id
}

// span records a step in the trace of its last batch, with links to the traces of its other batches. Every step starts
// that trace's root span, so that a sampler decides alike in every process. Only Scan ends the root, so it is exported once.
func span(t trace.Tracer, s Step, counts []attribute.KeyValue) {
	ctx := context.Background()
	started := trace.WithTimestamp(s.Started)
	var links []trace.Link
	if s.Last > 0 {
		batch := []attribute.KeyValue{attribute.String("tidings.hub", s.Hub), attribute.Int64("tidings.batch", s.Last)}
		var root trace.Span
		ctx, root = t.Start(context.WithValue(ctx, rootKey{}, rootOf(s.Hub, s.Last)), "Batch", started, trace.WithAttributes(batch...))
		counts = append(counts, batch...)
		if s.Name == "Scan" && !s.Failed {
			defer root.End()
		}
		for earlier := max(s.First, s.Last-maxLinks); earlier < s.Last; earlier++ {
			links = append(links, trace.Link{SpanContext: rootOf(s.Hub, earlier)})
		}
	}
	counts = append(counts,
		attribute.String("tidings.role", s.Role),
		attribute.String("tidings.workflow", s.Workflow),
		attribute.Int("tidings.attempt", int(s.Attempt)))
	_, step := t.Start(ctx, s.Name, started, trace.WithLinks(links...), trace.WithAttributes(counts...))
	if s.Failed {
		step.SetStatus(codes.Error, "the reason is in the log and in tidings status")
	}
	step.End()
}
