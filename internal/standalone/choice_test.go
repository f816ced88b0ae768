package standalone

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
)

const (
	mysqlHub    = "hub: {name: shop, source: 'mysql://app@db/shop', entities: {item: {table: item}}}\n"
	postgresHub = "hub: {name: shop, source: 'postgres://app@db/shop', entities: {item: {table: item}}}\n"
	drafted     = "store: ${TEST_STORE:-}\ntemporal:\n  address: ${TEST_TEMPORAL:-127.0.0.1:7233}\n" +
		"mqtt:\n  url: ${TEST_BROKER:-tcp://127.0.0.1:1883}\n"
)

// start chooses servers as a start does, and remembers them.
func start(t *testing.T, folder Folder, text string) (choices, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tidings.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	named, err := config.ReadServers(path)
	require.NoError(t, err)
	earlier, err := folder.readChoices()
	require.NoError(t, err)
	next, err := folder.choose(t.Context(), earlier, named)
	if err != nil {
		return next, err
	}
	if next.Store.Private {
		require.NoError(t, os.MkdirAll(folder.path("store", "data"), 0o700))
	}
	return next, folder.saveChoices(next)
}

func vacantAddress(t *testing.T) string {
	port, err := localserver.FreePort(0)
	require.NoError(t, err)
	return loopback(port)
}

func TestWhichServersArePrivateAtTheFirstStart(t *testing.T) {
	vacant := vacantAddress(t)
	const school = "subscribers: {s: {feed: 'https://hub', token: t, target: 'mysql://db/s', rules: [{entity: a}]}}\n"
	for name, c := range map[string]struct {
		text                    string
		store, temporal, broker bool
	}{
		"nothing named":       {text: mysqlHub, store: true, temporal: true, broker: true},
		"variables not set":   {text: drafted + mysqlHub, store: true, temporal: true, broker: true},
		"a PostgreSQL source": {text: drafted + postgresHub, temporal: true, broker: true},
		"vacant ports": {
			text: mysqlHub + "store: postgres://" + vacant + "/s\n" +
				"temporal: {address: '" + vacant + "'}\nmqtt: {url: 'tcp://" + vacant + "'}",
			temporal: true, broker: true,
		},
		"other machines": {text: postgresHub + "temporal: {address: 'flows.invalid:7233'}\nmqtt: {url: 'tcp://broker.invalid:1883'}"},
		"logins": {
			text: postgresHub + "temporal: {address: '" + vacant + "', namespace: n}\nmqtt: {url: 'tcp://" + vacant + "', username: u}",
		},
		"no hub":               {text: school, store: true, temporal: true},
		"another hub's broker": {text: school + "mqtt: {url: 'tcp://" + vacant + "'}", store: true, temporal: true},
	} {
		got, err := start(t, Folder(t.TempDir()), c.text)
		require.NoError(t, err, name)
		assert.Equal(t, []bool{c.store, c.temporal, c.broker}, []bool{got.Store.Private, got.Temporal.Private, got.Broker.Private}, name)
	}
}

func TestAServerThatWasUsedIsNeverReplaced(t *testing.T) {
	folder := Folder(t.TempDir())
	server, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Setenv("TEST_STORE", "postgres://app:secret@db/store")
	t.Setenv("TEST_TEMPORAL", server.Addr().String())
	t.Setenv("TEST_BROKER", "tcp://"+server.Addr().String())
	first, err := start(t, folder, drafted+mysqlHub)
	require.NoError(t, err)
	assert.False(t, first.Store.Private || first.Temporal.Private || first.Broker.Private)

	require.NoError(t, server.Close())
	afterPowerCut, err := start(t, folder, drafted+mysqlHub)
	require.NoError(t, err)
	assert.Equal(t, first, afterPowerCut)

	for _, variable := range []string{"TEST_STORE", "TEST_TEMPORAL", "TEST_BROKER"} {
		t.Setenv(variable, "")
	}
	_, err = start(t, folder, drafted+mysqlHub)
	for _, key := range []string{"store", "temporal", "mqtt"} {
		require.ErrorContains(t, err, key+" has been ")
	}
	assert.NotContains(t, err.Error(), "secret")
}

func TestAPrivateServerStays(t *testing.T) {
	folder, address := Folder(t.TempDir()), vacantAddress(t)
	temporal := "temporal: {address: '" + address + "'}\n"
	first, err := start(t, folder, temporal+mysqlHub)
	require.NoError(t, err)

	other, err := net.Listen("tcp", address)
	require.NoError(t, err)
	defer func() { _ = other.Close() }()
	next, err := start(t, folder, temporal+postgresHub) // whose source could hold a store
	require.NoError(t, err)
	assert.Equal(t, first, next)

	_, err = start(t, folder, "store: postgres://db/store\n"+mysqlHub)
	require.ErrorContains(t, err, "has a store already")
	require.NoError(t, os.RemoveAll(folder.path("store")))
	_, err = start(t, folder, mysqlHub)
	require.ErrorContains(t, err, "is gone")
}

func TestAMissingProgramIsNamedBeforeAnythingStarts(t *testing.T) {
	empty := t.TempDir()
	t.Setenv("PATH", empty)
	t.Setenv("TIDINGS_TOOLS", empty)
	folder := Folder(filepath.Join(empty, "data"))
	_, err := Open(t.Context(), folder, filepath.Join(empty, "tidings.yaml"))
	require.ErrorContains(t, err, "temporalio-cli")
	assert.NoDirExists(t, folder.path("store"))
	assert.False(t, folder.IsRunning())
}
