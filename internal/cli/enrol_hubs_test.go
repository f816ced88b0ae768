package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

func TestEnrolKeepsOneHubsGrantsInAFolder(t *testing.T) {
	t.Parallel()
	const hubs = `
store: postgres://127.0.0.1/store
mqtt: {url: "tcp://127.0.0.1:1883"}
hubs:
  east: {source: "postgres://127.0.0.1/east", entities: {sale: {table: sale, scope: [shop]}}}
  west: {source: "postgres://127.0.0.1/west", entities: {sale: {table: sale, scope: [shop]}}}
`
	folder := t.TempDir()
	path, list := filepath.Join(folder, "tidings.yaml"), filepath.Join(folder, "shops.csv")
	require.NoError(t, os.WriteFile(path, []byte(hubs), 0o600))
	require.NoError(t, os.WriteFile(list, []byte("shop\n7\n"), 0o600))
	enrol := func(flags ...string) error {
		root := (&app{out: io.Discard, log: io.Discard}).root()
		root.SetArgs(append([]string{"enrol", list, "-c", path, "--as-written", "--out", filepath.Join(folder, "shops")}, flags...))
		return root.ExecuteContext(t.Context())
	}
	westGrants := func() []config.Grant {
		file, err := config.Load(path)
		require.NoError(t, err)
		require.Empty(t, file.Hubs[0].Grants)
		require.Len(t, file.Hubs[1].Grants, 1)
		return file.Hubs[1].Grants
	}
	require.ErrorContains(t, enrol(), "add --hub with one of: east, west")
	require.NoError(t, enrol("--hub", "west"))
	require.NoError(t, os.WriteFile(path, []byte(hubs+"include: [shops/grants.yaml]"), 0o600))
	first := westGrants()
	require.NoError(t, enrol("--hub", "west"))
	assert.Equal(t, first, westGrants())
	require.ErrorContains(t, enrol("--hub", "east"), "has the grants of hub west")

	// The manual's way to move the grants of "hub" needs no change of indentation.
	grants := filepath.Join(folder, "shops", "grants.yaml")
	require.NoError(t, os.Remove(grants))
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(hubs[:strings.Index(hubs, "  west")],
		"hubs:\n  east: {", "hub: {name: west, ", 1)), 0o600))
	require.NoError(t, enrol())
	text, err := os.ReadFile(grants)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(grants, []byte(strings.Replace(string(text), "hub:\n", "hubs:\n  west:\n", 1)), 0o600))
	require.NoError(t, os.WriteFile(path, []byte(hubs+"include: [shops/grants.yaml]"), 0o600))
	assert.Contains(t, string(text), string(westGrants()[0].Token))
}
