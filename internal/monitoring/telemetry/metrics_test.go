package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const monitoring = "../../../deploy/monitoring"

func fullStatus(context.Context) (status.Status, error) {
	return status.Status{
		Temporal: status.Service{State: status.Down, Text: "cannot reach somewhere"},
		Hub: &status.HubStatus{Backlog: 7, Archive: &status.ArchiveStatus{Bytes: 8192},
			SourceLog: &status.SourceLogStatus{Reader: status.Reading, RetainedBytes: 4096},
			Entities:  []store.EntityState{{Name: "student", AuditedAt: new(time.Now())}}},
		Subscribers: []status.SubscriberStatus{{Name: "city", Target: "postgres://somewhere", Parked: 3,
			KnownAt: time.Unix(2000, 0), VerifiedAt: time.Unix(1000, 0), Differences: 4,
			Activity: status.Activity{State: status.Stalled, LagSeconds: 1.5, Stalls: []string{"cannot write somewhere"}}},
			{Name: "away", Activity: status.Activity{State: status.Unknown, Stale: true}}},
		Consumers: []status.ConsumerStatus{{Grant: "wuhou", LagSeconds: 9}, {Grant: "wuhou", LagSeconds: 2},
			{Grant: "idle", State: status.Unseen}},
	}, nil
}

func metricsOf(t *testing.T, read func(context.Context) (status.Status, error)) *Metrics {
	m := NewMetrics()
	m.Add(t.Context(), "edu", read)
	return m
}

func TestSitesHaveSeriesOfTheirOwn(t *testing.T) {
	t.Parallel()
	m := metricsOf(t, fullStatus)
	remove := m.Add(t.Context(), "down", func(context.Context) (status.Status, error) { return status.Status{}, errors.New("closed") })
	Record(Step{Name: "Write", Site: "down", Role: "city"}, Counts{Applied: writer.Result{Removed: 7}})
	text := scrapeUntil(t, m, `tidings_status_up{site="edu"} 1`)
	assert.Contains(t, text, `tidings_status_up{site="down"} 0`)
	assert.Contains(t, text, `tidings_applied_total{outcome="removed",site="down",subscriber="city"}`)
	assert.NotContains(t, text, `outcome="removed",site="edu"`)
	remove()
	assert.NotContains(t, scrape(t, m), `tidings_status_up{site="down"}`)
}

func scrape(t *testing.T, h http.Handler) string {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, w.Code)
	return w.Body.String()
}

func scrapeUntil(t *testing.T, h http.Handler, line string) (text string) {
	testenv.Until(t, line, func() bool {
		text = scrape(t, h)
		return strings.Contains(text, line+"\n")
	})
	return text
}

func TestGaugesTellTheStatus(t *testing.T) {
	t.Parallel()
	text := scrapeUntil(t, metricsOf(t, fullStatus), `tidings_subscriber_lag_seconds{site="edu",subscriber="city"} 1.5`)
	for _, line := range []string{
		`tidings_subscriber_state{site="edu",state="stalled",subscriber="city"} 1`,
		`tidings_subscriber_parked{site="edu",subscriber="city"} 3`,
		`tidings_subscriber_verified_timestamp_seconds{site="edu",subscriber="city"} 1000`,
		`tidings_subscriber_differences{site="edu",subscriber="city"} 4`,
		`tidings_subscriber_state{site="edu",state="unknown",subscriber="away"} 1`,
		`tidings_service_up{service="temporal",site="edu"} 0`,
		`tidings_hub_backlog{site="edu"} 7`, `tidings_consumer_lag_seconds{grant="wuhou",site="edu"} 9`,
	} {
		assert.Contains(t, text, line+"\n")
	}
	assert.NotRegexp(t, `somewhere|grant="idle"|service="broker"`, text)
	assert.NotRegexp(t, `_(seconds|batch|parked)\{site="edu",subscriber="away"`, text, "what is not known is not reported as 0")
}

func TestScrapesShareOneReadingAndOutlastASilentStore(t *testing.T) {
	t.Parallel()
	var readings atomic.Int32
	outcomes := make(chan error)
	h := metricsOf(t, func(ctx context.Context) (status.Status, error) {
		readings.Add(1)
		current, _ := fullStatus(ctx)
		return current, <-outcomes
	})
	assert.Zero(t, readings.Load())
	for range 2 {
		assert.Contains(t, scrape(t, h), `tidings_status_up{site="edu"} 0`)
	}
	outcomes <- errors.New("the store is down")
	assert.EqualValues(t, 1, readings.Load())
	assert.NotContains(t, scrape(t, h), "tidings_subscriber_lag_seconds", "an unknown lag is not zero")
	close(outcomes)
	scrapeUntil(t, h, `tidings_status_up{site="edu"} 1`)
}

func TestTheShippedFilesNameRealMetrics(t *testing.T) {
	t.Parallel()
	Record(Step{Name: "Write", Site: "edu", Role: "city", Started: time.Now()}, Counts{Applied: writer.Result{Written: 1}})
	Record(Step{Name: "Write", Site: "edu", Role: "city", Failed: true}, Counts{})
	text := scrapeUntil(t, metricsOf(t, fullStatus), `tidings_status_up{site="edu"} 1`)
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(monitoring, name))
		require.NoError(t, err)
		return string(content)
	}
	manual := read("../../docs/monitoring.md")
	for _, content := range []string{read("alerts.yaml"), read("alerts_test.yaml"), read("dashboard.json"), manual} {
		names := regexp.MustCompile(`tidings_\w+`).FindAllString(content, -1)
		require.NotEmpty(t, names)
		for _, name := range names {
			assert.Regexp(t, `(?m)^`+name+`(_count)?\{`, text)
		}
	}
	for _, served := range regexp.MustCompile(`# TYPE (tidings_\w+)`).FindAllStringSubmatch(text, -1) {
		assert.Contains(t, manual, "`"+served[1]+"`")
	}
}

func promtool(t *testing.T, input string, args ...string) {
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "promtool"), args...)
	cmd.Dir, cmd.Stdin = monitoring, strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	assert.NoError(t, err, "promtool %v: %s", args, output)
}

func TestPromtoolAcceptsTheFilesAndTheMetrics(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "config", "prometheus.yaml")
	promtool(t, "", "test", "rules", "alerts_test.yaml")
	promtool(t, scrapeUntil(t, metricsOf(t, fullStatus), `tidings_status_up{site="edu"} 1`), "check", "metrics")

	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	content, err := os.ReadFile(filepath.Join(monitoring, "dashboard.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &dashboard))
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, query := range panel.Targets {
			rules = append(rules, map[string]string{"record": fmt.Sprint("panel:", len(rules)),
				"expr": strings.ReplaceAll(query.Expr, "$__rate_interval", "1m")})
		}
	}
	require.NotEmpty(t, rules)
	content, err = yaml.Marshal(map[string][]map[string]any{"groups": {{"name": "dashboard", "rules": rules}}})
	require.NoError(t, err)
	name := filepath.Join(t.TempDir(), "dashboard.yaml")
	require.NoError(t, os.WriteFile(name, content, 0o600))
	promtool(t, "", "check", "rules", name)
}
