//go:build unix

package e2e

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// Temporal is the tests' shared one, which shows that a server which answers is used, and saves starting another.
func TestInitAndStandaloneSyncMariaDBBehindAPrivateBroker(t *testing.T) {
	t.Parallel()
	source, target, broker := testenv.MariaDB(t), testenv.Postgres(t), testsite.FreeAddress(t)
	source.Exec(seatTable + `INSERT INTO seat VALUES (1, 'ada')`)
	console := testsite.FreeAddress(t)
	s := testsite.New(t, "{}", testsite.NoBroker(), testsite.Var("MQTT_URL", "tcp://"+broker), testsite.Var("TIDINGS_LISTEN", console),
		testsite.Var("TEMPORAL_ADDRESS", testenv.Temporal(t).Address), testsite.Var("STORE_URL", ""))
	data, err := os.MkdirTemp("", "tidings-standalone-") // unlike the test's own folder, the servers' user can reach it
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(data)) })
	require.NoError(t, os.Chmod(data, 0o711))

	drafted := s.Must("init", string(source.URL), "--target", string(target.URL))
	write := func(grants string) {
		text := strings.Replace(drafted, "\nhub:\n", "\nhub:\n  grants: {"+grants+"}\n", 1)
		require.NoError(t, os.WriteFile(s.Path, []byte(text), 0o600))
	}
	const stays, goes = "stays: {token: token-that-stays-valid, evolve: true}, ", "goes: {token: token-that-is-revoked, evolve: true}"
	write(stays)
	process := s.Spawn("standalone", "--data", data)
	process.AwaitLog("listening")
	s.Must("wait")
	assert.Equal(t, "1|ada", target.Text(seats))
	assert.NoDirExists(t, filepath.Join(data, "temporal"))

	assert.Contains(t, process.Stdout(), "Console:  http://"+console)
	password := regexp.MustCompile(`Account:  admin\nPassword: (\S+)`).FindStringSubmatch(process.Stdout())
	require.NotNil(t, password, process.Stdout())

	_, err = connectAs(t, broker, "", "")
	require.ErrorContains(t, err, "not Authorized")

	write(stays + goes)
	s.Must("apply")
	_, kept := listenAs(t, broker, "stays", "token-that-stays-valid")
	revoked, lost := listenAs(t, broker, "goes", "token-that-is-revoked")
	source.Exec(`INSERT INTO seat VALUES (2, 'grace')`)
	awaitPayload(t, lost, "grace")

	write(stays)
	s.Must("apply", "-c", filepath.Join(data, "standalone.yaml"))
	_, err = connectAs(t, broker, "goes", "token-that-is-revoked")
	require.ErrorContains(t, err, "not Authorized")
	source.Exec(`INSERT INTO seat VALUES (3, 'edsger')`)
	awaitPayload(t, kept, "edsger")
	assert.False(t, revoked.IsConnectionOpen())
	for len(lost) > 0 {
		assert.NotContains(t, <-lost, "edsger")
	}

	exported := s.Must("export")
	assert.NotContains(t, exported, data)
	assert.NotContains(t, exported, broker, "the export can be given to standalone in place of the file")

	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	post := func(path string, form url.Values) {
		response, err := (&http.Client{Jar: jar}).PostForm("http://"+console+path, form)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode, path)
	}
	post("/sign-in", url.Values{"name": {"admin"}, "password": {password[1]}})
	hub := regexp.MustCompile(`add hub (\S+)`).FindStringSubmatch(process.Stdout())[1]
	post("/tasks/"+hub+"/edit", url.Values{"kind": {"subscriber"}, "name": {"copy"}, "base": {"3"}, "do": {"apply"}, "text": {
		"target: " + string(target.URL) + "\nrules: [{entity: seat, create: true, columns: {id: id, who: upper(who)}}]",
	}})

	process.Stop()
	assert.Contains(t, s.Run("status").Stderr, "only while tidings standalone runs")
	again := s.Spawn("standalone") // it finds the folder by itself
	defer again.Stop()
	again.AwaitLog("listening")
	assert.Contains(t, again.Log(), "the latest revision runs")
	s.Must("wait")
	assert.Equal(t, "1|ADA\n2|GRACE\n3|EDSGER", target.Text(seats), "the console's edit outlasts a restart")
	assert.NotContains(t, again.Stdout(), "Password")
}

func connectAs(t *testing.T, broker, user, password string) (mqtt.Client, error) {
	options := mqtt.NewClientOptions().AddBroker("tcp://" + broker).SetUsername(user).SetPassword(password).SetAutoReconnect(false)
	c := mqtt.NewClient(options.SetProtocolVersion(4))
	connected := c.Connect()
	connected.Wait()
	t.Cleanup(func() { c.Disconnect(0) })
	return c, connected.Error()
}

func listenAs(t *testing.T, broker, user, password string) (mqtt.Client, chan string) {
	c, err := connectAs(t, broker, user, password)
	require.NoError(t, err)
	payloads := make(chan string, 100)
	c.Subscribe("#", 1, func(_ mqtt.Client, m mqtt.Message) { payloads <- string(m.Payload()) }).Wait()
	return c, payloads
}

func awaitPayload(t *testing.T, payloads chan string, text string) {
	testenv.Until(t, "a message with "+text, func() bool { return len(payloads) > 0 && strings.Contains(<-payloads, text) })
}
