package feedtest

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// Relay applies a relay that follows the hub with a grant's token. Nothing runs it.
func (h *Hub) Relay(grant string) *site.Site {
	ctx := h.t.Context()
	text := fmt.Sprintf("store: '%s'\nmqtt: {url: '%s'}\nhub: {name: relay, follow: {feed: '%s', token: %s}}",
		string(testenv.Postgres(h.t).URL), string(testenv.Broker(h.t)), h.URL, Token(grant))
	path := filepath.Join(h.t.TempDir(), "tidings.yaml")
	require.NoError(h.t, os.WriteFile(path, []byte(text), 0o600))
	file, err := config.Load(path)
	require.NoError(h.t, err)
	relay, err := site.Draft(ctx, file, h.engines)
	require.NoError(h.t, err)
	h.t.Cleanup(relay.Close)
	plan, err := admin.NewPlan(ctx, relay, file)
	require.NoError(h.t, err)
	require.NoError(h.t, admin.Apply(ctx, relay, plan, "test"))
	return relay
}
