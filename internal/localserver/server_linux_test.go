package localserver_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const parentRole = "TIDINGS_TEST_PARENT"

func TestMain(m *testing.M) {
	if os.Getenv(parentRole) != "" {
		beParent()
	}
	testenv.Main(m)
}

// beParent starts a broker, says where, and waits to be killed.
func beParent() {
	broker, err := localserver.StartMosquitto(context.Background(), localserver.MosquittoOptions{})
	if err != nil {
		panic(err)
	}
	fmt.Println(broker.Address, broker.Folder)
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

func listening(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}

func TestAServerDiesWithItsParent(t *testing.T) {
	t.Parallel()
	testenv.Broker(t) // skips if there is no Mosquitto
	parent := exec.Command(os.Args[0])
	parent.Env, parent.Stderr = append(os.Environ(), parentRole+"=1"), os.Stderr
	_, err := parent.StdinPipe()
	require.NoError(t, err)
	output, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	var address, folder string
	_, err = fmt.Fscan(bufio.NewReader(output), &address, &folder)
	require.NoError(t, err)
	require.True(t, listening(address))

	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	testenv.Until(t, "the broker is gone", func() bool { return !listening(address) })
	require.NoError(t, os.RemoveAll(folder))
}

func TestThePreferredPortIsUsedOnlyWhenFree(t *testing.T) {
	t.Parallel()
	port, err := localserver.FreePort(0)
	require.NoError(t, err)
	options := localserver.MosquittoOptions{Options: localserver.Options{Port: port}}
	first, second := testenv.PrivateBroker(t, options), testenv.PrivateBroker(t, options)
	require.Equal(t, port, first.Port)
	require.NotEqual(t, port, second.Port)

	first.Stop()
	require.Zero(t, first.PID())
	require.False(t, listening(first.Address))
	require.NoError(t, first.Restart(t.Context()))
	require.True(t, listening(first.Address))

	require.NoError(t, first.Freeze())
	require.NoError(t, first.Close())
	require.False(t, listening(first.Address))
	require.NoDirExists(t, first.Folder)
}

func TestASparePortStaysReservedAgainstOtherProcesses(t *testing.T) {
	t.Parallel()
	port, err := localserver.FreePort(0)
	require.NoError(t, err)
	_, err = net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	require.ErrorIs(t, err, syscall.EADDRINUSE)
}

func TestFreezeReachesPostgresBackends(t *testing.T) {
	t.Parallel()
	p := testenv.PrivatePostgres(t)
	db := p.Database(t)
	conn, err := pgconn.Connect(t.Context(), string(db.URL))
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()

	require.NoError(t, p.Freeze())
	testenv.Until(t, "the backend is suspended", func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", conn.PID()))
		return err == nil && bytes.Contains(status, []byte("State:\tT"))
	})
	require.NoError(t, p.Thaw())
	require.NoError(t, conn.Ping(t.Context()))
}

func TestMosquittoChecksPasswordsAndItsACL(t *testing.T) {
	t.Parallel()
	broker := testenv.PrivateBroker(t, localserver.MosquittoOptions{
		Passwords: map[string]string{"school": "chalk"},
		ACL:       "user school\ntopic readwrite mine",
	})
	connect := func(user, password string) (mqtt.Client, error) {
		options := mqtt.NewClientOptions().AddBroker(string(broker.URL())).SetProtocolVersion(4)
		client := mqtt.NewClient(options.SetUsername(user).SetPassword(password))
		token := client.Connect()
		token.Wait()
		return client, token.Error()
	}
	for user, password := range map[string]string{"": "", "school": "cheese"} {
		_, err := connect(user, password)
		require.ErrorIs(t, err, packets.ErrorRefusedNotAuthorised)
	}
	client, err := connect("school", "chalk")
	require.NoError(t, err)
	defer client.Disconnect(0)

	topics := make(chan string, 2)
	client.Subscribe("#", 1, func(_ mqtt.Client, message mqtt.Message) { topics <- message.Topic() }).Wait()
	client.Publish("theirs", 1, false, "").Wait()
	client.Publish("mine", 1, false, "").Wait()
	testenv.Until(t, "a message arrives", func() bool { return len(topics) > 0 })
	require.Equal(t, "mine", <-topics)
}

func TestTemporalKeepsWorkflowsOverAKillAndServesItsUI(t *testing.T) {
	t.Parallel()
	s, err := localserver.StartTemporal(t.Context(), localserver.TemporalOptions{UI: true})
	testenv.Own(t, s, err)
	_, err = s.CLI(t.Context(), "workflow", "start", "--type", "Wait", "--task-queue", "nobody", "--workflow-id", "kept")
	require.NoError(t, err)

	s.Kill()
	require.NoError(t, s.Restart(t.Context()))
	require.Equal(t, 2, strings.Count(s.Log(), "Server: "), "each start waits for all services")
	testenv.Until(t, "the UI shows the workflow", func() bool {
		response, err := http.Get(s.UI + "/api/v1/namespaces/default/workflows/kept")
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode == http.StatusOK
	})
}

func TestAFailedStartQuotesTheLogAndLeavesNothing(t *testing.T) {
	testenv.Broker(t) // skips if there is no Mosquitto
	temporary, err := os.MkdirTemp("", "tidings-")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(temporary, 0o755))
	t.Setenv("TMPDIR", temporary)

	_, err = localserver.StartMosquitto(t.Context(),
		localserver.MosquittoOptions{Options: localserver.Options{Settings: []string{"no_such_setting 1"}}})
	require.ErrorContains(t, err, "no_such_setting")
	require.NoError(t, os.Remove(temporary), "the folder must be empty")
}

func TestAMissingProgramNamesTheRemedy(t *testing.T) {
	tools := t.TempDir()
	t.Setenv("PATH", tools)
	t.Setenv("TIDINGS_TOOLS", tools)
	_, err := localserver.StartTemporal(t.Context(), localserver.TemporalOptions{})
	missing, ok := errors.AsType[*localserver.MissingError](err)
	require.True(t, ok, err)
	require.Equal(t, "temporal", missing.Program)
	require.ErrorContains(t, err, "deploy/setup.sh demo")
}
