package testsite

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/site/status"
)

// Result is what a command did. Its Code is -1 if a signal ended it.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Output returns all that the command printed.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// Run runs a command to its end, whatever its exit code.
func (s *Site) Run(args ...string) Result { s.t.Helper(); return s.Pipe("", args...) }

// Pipe is Run with text on the command's standard input.
func (s *Site) Pipe(input string, args ...string) Result {
	s.t.Helper()
	p := &Process{site: s, args: args, input: input}
	p.spawn()
	return p.Exit()
}

// Must runs a command that has to succeed, and returns its standard output.
func (s *Site) Must(args ...string) string {
	s.t.Helper()
	r := s.Run(args...)
	require.Zero(s.t, r.Code, "tidings %s:\n%s", strings.Join(args, " "), r.Output())
	return r.Stdout
}

// Up applies the file and starts "tidings run" with the given flags.
func (s *Site) Up(flags ...string) *Process {
	s.t.Helper()
	s.Must("apply")
	return s.Start(flags...)
}

// Wait returns once the subscribers, all if none is named, have what was committed before the call.
func (s *Site) Wait(subscribers ...string) {
	s.t.Helper()
	s.Must(append([]string{"wait", "--timeout", (patience / 2).String()}, subscribers...)...)
}

// Status returns what "tidings status" knows.
func (s *Site) Status() (current status.Status) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.Must("status", "--json")), &current))
	return current
}
