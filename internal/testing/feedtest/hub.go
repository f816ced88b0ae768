// Package feedtest gives a test a real source, store, hub, feed and broker without Temporal. The test
// takes each step of a batch itself, and may do as it likes with the packets.
package feedtest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/hub/broker"
	"github.com/tidings/tidings/internal/hub/feed"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const tables = `
	CREATE TABLE pupil (id int PRIMARY KEY, city text, district text, school text, name text, phone text);
	CREATE TABLE class (id int PRIMARY KEY, city text, district text, name text);
	CREATE TABLE room (id int PRIMARY KEY, city text, district text, name text)`

// Hub publishes pupil (id, city, district, school, name, phone) and class (id, city, district, name).
// Its source also has room, which is like class.
type Hub struct {
	*site.Site
	DB       *testenv.DB
	URL      string
	Requests atomic.Int64 // to the feed
	Down     atomic.Bool  // the feed answers as a proxy does whose server is down

	// The parts of the config, which Apply reads.
	Prefix   string
	Secret   string
	Entities []string // more lines of hub.entities
	Grants   []string // each "name: key: value, ..."; the token is Token(name)
	Rest     string   // more top-level keys

	t         *testing.T
	engines   site.Engines
	name      string
	publisher *broker.Publisher
}

// Token returns a grant's token.
func Token(grant string) string { return grant + "-0123456789abcdef" }

// Secret is a valid secret for sealed topics.
const Secret = "0123456789abcdef0123456789abcdef"

// New applies a config, with an empty first load in the log.
func New(t *testing.T, engines site.Engines, secret string, grants ...string) *Hub {
	name := "h" + store.NewID()
	h := &Hub{DB: testenv.Postgres(t), Prefix: name + "/", Secret: secret, Grants: grants, t: t, engines: engines, name: name}
	h.DB.Exec(tables)
	var err error
	h.Site, err = site.Open(t.Context(), h.Apply(), engines)
	require.NoError(t, err)
	t.Cleanup(h.Close)
	h.publisher = broker.NewPublisher(*h.Broker)
	t.Cleanup(h.publisher.Close)

	routes := http.NewServeMux()
	routes.Handle("/", h.Feed.Handler())
	routes.Handle(feed.ConditionRoute, h.Feed.ConditionHandler())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.Requests.Add(1)
		if h.Down.Load() {
			http.Error(w, "away", http.StatusBadGateway)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	h.URL = server.URL
	h.Commit("")
	return h
}

// Load writes the config and reads it back.
func (h *Hub) Load() (*config.File, error) {
	lines := []string{
		"mqtt: {url: '" + string(testenv.Broker(h.t)) + "'}", h.Rest,
		"hub:", "  name: " + h.name, "  source: '" + string(h.DB.URL) + "'", "  topic_prefix: " + h.Prefix, "  entities:",
		"    pupil: {table: pupil, scope: [city, district, school], content: [name, phone]}",
		"    class: {table: class, scope: [city, district]}",
	}
	for _, entity := range h.Entities {
		lines = append(lines, "    "+entity)
	}
	if h.Secret != "" {
		lines = append(lines, "  sealed: {secret: '"+h.Secret+"'}")
	}
	lines = append(lines, "  grants:")
	for _, grant := range h.Grants {
		name, rest, _ := strings.Cut(grant, ":")
		lines = append(lines, "    "+name+": {token: "+Token(name)+","+rest+"}")
	}
	path := filepath.Join(h.t.TempDir(), "tidings.yaml")
	require.NoError(h.t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return config.Load(path)
}

// Apply saves a revision as another process would.
func (h *Hub) Apply() *config.File {
	h.t.Helper()
	file, err := h.Load()
	require.NoError(h.t, err)
	draft, err := site.Draft(h.t.Context(), file, h.engines)
	require.NoError(h.t, err)
	defer draft.Close()
	plan, err := admin.NewPlan(h.t.Context(), draft, file)
	require.NoError(h.t, err)
	plan.Accept(admin.Empties)
	require.NoError(h.t, admin.Apply(h.t.Context(), draft, plan, "test"))
	return file
}

// As returns the feed of a grant.
func (h *Hub) As(grant string) client.HTTPFeed {
	return client.HTTPFeed{URL: h.URL, Token: Token(grant)}
}

type packetRecorder []hub.Packet

func (c *packetRecorder) Publish(_ context.Context, packets []hub.Packet) error {
	*c = append(*c, packets...)
	return nil
}

// Commit runs statements in the source and runs batches until no change is pending.
// It returns their packets without sending them to the broker.
func (h *Hub) Commit(sql string) []hub.Packet {
	h.t.Helper()
	if sql != "" {
		h.DB.Exec(sql)
	}
	var packets packetRecorder
	ctx := h.t.Context()
	publishing := hub.New(h.Store, h.Source, &packets, hub.DefaultLimits)
	for complete := false; !complete; {
		head, err := h.Hub.Head(ctx)
		require.NoError(h.t, err)
		number := head.Batch + 1
		_, err = h.Hub.Scan(ctx, number)
		require.NoError(h.t, err)
		logged, err := h.Hub.Transform(ctx, number)
		require.NoError(h.t, err)
		_, err = publishing.Publish(ctx, number)
		require.NoError(h.t, err)
		_, err = h.Hub.MarkNotified(ctx, number)
		require.NoError(h.t, err)
		complete = logged.Complete
	}
	return packets
}

// Send gives packets to the broker.
func (h *Hub) Send(packets ...hub.Packet) {
	h.t.Helper()
	require.NoError(h.t, h.publisher.Publish(h.t.Context(), packets))
}
