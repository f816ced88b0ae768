package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

func TestAnExportOfSeveralHubsLeavesOutPrivateServers(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "tidings.yaml")
	require.NoError(t, os.WriteFile(path, []byte(`
standalone:
  store: postgres://tidings:secret@127.0.0.1:20001/postgres
  temporal: {address: "127.0.0.1:20002"}
  mqtt: {url: "tcp://127.0.0.1:20003", username: _tidings, password: secret}
hubs:
  east: {source: "postgres://db/east", entities: {sale: {table: sale}}}
  west: {source: "postgres://db/west", entities: {sale: {table: sale}}}
`), 0o600))
	file, err := config.Load(path)
	require.NoError(t, err)
	var sites []config.Definitions
	for _, part := range file.Sites() {
		sites = append(sites, part.Definitions)
	}
	var exported strings.Builder
	require.NoError(t, file.ExportSites(&exported, sites, func(r config.Rule) config.Rule { return r }))
	require.NoError(t, os.WriteFile(path, []byte(exported.String()), 0o600))
	named, err := config.ReadServers(path)
	require.NoError(t, err, "standalone takes the export in place of the file")
	assert.Zero(t, named.Store)
	assert.Zero(t, named.Temporal.Address)
	assert.Zero(t, named.MQTT.URL)
}
