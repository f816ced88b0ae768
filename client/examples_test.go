package client_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestTheExamplesRun(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", folder, "./examples/...").CombinedOutput()
	require.NoError(t, err, "%s", out)
	h := feedtest.New(t, engines, feedtest.Secret, "d07: scope: 5101/07")
	h.Commit(pupils(1, 1, "07"))
	start := func(program string, flags ...string) *bufio.Scanner {
		cmd := exec.CommandContext(t.Context(), filepath.Join(folder, program), append(flags, "-feed", h.URL, "-entity", "pupil")...)
		cmd.Dir, cmd.Env, cmd.Stderr = folder, append(os.Environ(), "TIDINGS_TOKEN="+feedtest.Token("d07")), os.Stderr
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
		return bufio.NewScanner(stdout)
	}

	printed := start("print", "-broker", h.Broker.URL)
	require.True(t, printed.Scan())
	assert.Contains(t, printed.Text(), `insert ["1"] {"id":1,`)

	port, err := localserver.FreePort(0)
	require.NoError(t, err)
	address := "127.0.0.1:" + strconv.Itoa(port)
	start("cache", "-listen", address)
	var resp *http.Response
	testenv.Until(t, "the cache", func() bool {
		resp, err = http.Get("http://" + address + "/1?fresh") //nolint:bodyclose // closed below
		return err == nil
	})
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Contains(t, string(body), "Plainname")
}
