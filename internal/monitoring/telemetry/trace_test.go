package telemetry

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestMain(m *testing.M) { testsite.Main(m) }

// collector keeps the spans that it is sent.
type collector struct {
	*httptest.Server

	mu    sync.Mutex
	spans []*otlp.Span
	raw   []byte
}

func newCollector(t *testing.T) *collector {
	c := new(collector)
	c.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var request collect.ExportTraceServiceRequest
		assert.NoError(t, proto.Unmarshal(body, &request))
		c.mu.Lock()
		defer c.mu.Unlock()
		c.raw = append(c.raw, body...)
		for _, resource := range request.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				c.spans = append(c.spans, scope.Spans...)
			}
		}
	}))
	t.Cleanup(c.Close)
	return c
}

// trace returns the spans of a batch by name, finding its id as the manual says.
func (c *collector) trace(hub string, batch int64) map[string]*otlp.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	id, spans := sha256.Sum256(fmt.Appendf(nil, "%s/batch/%d", hub, batch)), map[string]*otlp.Span{}
	for _, s := range c.spans {
		if slices.Equal(s.TraceId, id[:16]) {
			spans[s.Name] = s
		}
	}
	return spans
}

func TestABatchIsOneTraceAcrossProcesses(t *testing.T) {
	t.Parallel()
	c, source, target := newCollector(t), testenv.Postgres(t), testenv.Postgres(t)
	source.Exec(`CREATE TABLE seat (id text PRIMARY KEY, name text)`)
	s := testsite.New(t, `
hub:
  source: ${SOURCE}
  entities: {seat: {table: seat}}
subscribers:
  copy: {target: "${TARGET}", rules: [{entity: seat, create: true}]}
`, testsite.Var("SOURCE", source.URL), testsite.Var("TARGET", target.URL),
		testsite.Var("OTEL_EXPORTER_OTLP_ENDPOINT", c.URL), testsite.Var("OTEL_BSP_SCHEDULE_DELAY", "100"))
	s.Up("--only", "hub")
	s.Start("--only", "copy")
	s.Wait()
	source.Exec(`INSERT INTO seat VALUES ('private-key', 'private-name')`)
	testenv.Until(t, "the row arrives", func() bool { return target.Text(`SELECT count(*) FROM seat`) == "1" })

	var spans map[string]*otlp.Span
	batch := s.Status().Hub.Batch
	testenv.Until(t, "the batch's spans arrive", func() bool {
		spans = c.trace(s.Hub, batch)
		return len(spans) == 6
	})
	for _, name := range []string{"Scan", "Transform", "Publish", "MarkNotified", "Write"} {
		assert.Equal(t, spans["Batch"].SpanId, spans[name].ParentSpanId, name)
	}
	var metrics string
	testenv.Until(t, "the metrics tell of the batch", func() bool {
		metrics = s.Get("/metrics", "").Body
		return strings.Contains(metrics, fmt.Sprintf("tidings_subscriber_batch{site=%q,subscriber=\"copy\"} %d\n", s.Hub, batch))
	})
	assert.Contains(t, metrics, fmt.Sprintf("tidings_changes_total{site=%q} 1\n", s.Hub))
	c.mu.Lock()
	defer c.mu.Unlock()
	assert.NotRegexp(t, "private-|postgres://", metrics+string(c.raw))
}

func TestProcessesSampleTheSameBatches(t *testing.T) {
	c := newCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.URL)
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
	t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.3")
	for step, joined := range map[string]int64{"Scan": 0, "Write": 2} {
		stop, err := StartTracing(t.Context())
		require.NoError(t, err)
		for batch := int64(10); batch < 110; batch++ {
			Record(Step{Name: step, Hub: "edu", First: batch - joined, Last: batch, Started: time.Now()}, Counts{})
		}
		stop(t.Context())
	}
	kept := 0
	for batch := int64(10); batch < 110; batch++ {
		if spans := c.trace("edu", batch); len(spans) > 0 {
			kept++
			require.Len(t, spans, 3)
			assert.Len(t, spans["Write"].Links, 2)
		}
	}
	assert.InDelta(t, 30, kept, 15)
}

func TestTracesAreOffUnlessAskedFor(t *testing.T) {
	const url = "http://127.0.0.1:1"
	for _, c := range []struct {
		endpoint, exporter, protocol, disabled string
		wanted, explained                      bool
	}{
		{}, {endpoint: url, wanted: true}, {exporter: "otlp", wanted: true}, {endpoint: url, exporter: "none"},
		{endpoint: url, disabled: "TRUE"},
		{endpoint: url, protocol: "grpc", explained: true}, {exporter: "zipkin", explained: true},
	} {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.endpoint)
		t.Setenv("OTEL_TRACES_EXPORTER", c.exporter)
		t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", c.protocol)
		t.Setenv("OTEL_SDK_DISABLED", c.disabled)
		wanted, err := tracesWanted()
		assert.Equal(t, [2]bool{c.wanted, c.explained}, [2]bool{wanted, err != nil}, "%+v", c)
	}
}
