// Package testenv gives tests real servers. Each starts when a test first asks for it and is shared by the
// package's tests, which get a database of their own on it.
//
// A test whose server is not installed is skipped, or fails if CI=true.
package testenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/store/keyfile"
)

// timeout bounds every wait. It is long because only a failing test waits that long.
const timeout = 90 * time.Second

var (
	mainCalled bool
	started    sync.Map // the shared servers, as keys of type io.Closer
)

// Main runs a package's tests, ends the shared servers and exits. Call it from TestMain.
func Main(m *testing.M) {
	mainCalled = true
	code := runWithOwnKey(m)
	for s := range started.Range {
		if err := s.(io.Closer).Close(); err != nil {
			fmt.Fprintln(os.Stderr, "testenv:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// runWithOwnKey keeps the tests, and the programs that they start, away from the machine's key.
func runWithOwnKey(m *testing.M) int {
	folder, err := os.MkdirTemp("", "tidings-key-")
	if err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		return 1
	}
	defer func() { _ = os.RemoveAll(folder) }()
	_ = os.Setenv(keyfile.Variable, filepath.Join(folder, "key")) // fails only for a malformed name
	return m.Run()
}

// shared returns a function that starts a server once and gives every test that one.
func shared[S io.Closer](start func(context.Context) (S, error)) func(testing.TB) S {
	once := sync.OnceValues(func() (S, error) {
		s, err := start(context.Background())
		if err != nil {
			return s, err
		}
		started.Store(s, true)
		return s, nil
	})
	return func(t testing.TB) S {
		t.Helper()
		require.True(t, mainCalled, "this package needs: func TestMain(m *testing.M) { testenv.Main(m) }")
		s, err := once()
		skipOrRequire(t, err)
		return s
	}
}

// Own takes what a Start function of package localserver returned. It checks the error and ends the server with the test.
func Own(t testing.TB, s io.Closer, err error) {
	t.Helper()
	skipOrRequire(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
}

// Program returns the path of a program that deploy/setup.sh gets for the tests, such as "chromium" or "promtool".
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := localserver.Program(name)
	skipOrRequire(t, err)
	return path
}

// skipOrRequire skips the test if a program is not installed, and fails it on any other error.
func skipOrRequire(t testing.TB, err error) {
	t.Helper()
	if _, missing := errors.AsType[*localserver.MissingError](err); missing && os.Getenv("CI") != "true" {
		t.Skipf("NOT TESTED: %v", err)
	}
	require.NoError(t, err)
}

// Until waits for a condition, and fails the test if it does not become true.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		asked := time.Now()
		if condition() {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %v waiting for: %s", timeout, what)
		}
		// A costly condition, such as a command, must leave the processor to the work that it waits for.
		time.Sleep(max(pause, min(2*time.Since(asked), 500*time.Millisecond)))
	}
}
