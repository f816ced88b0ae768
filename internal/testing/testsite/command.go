package testsite

import (
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/site/status"
)

// Up applies the file and starts "tidings run" with the given flags.
func (s *Site) Up(flags ...string) *Process {
	s.t.Helper()
	s.Must("apply")
	return s.Start(flags...)
}

// Wait returns once the subscribers, all if none is named, have what was committed before the call.
func (s *Site) Wait(subscribers ...string) {
	s.t.Helper()
	s.Must(append([]string{"wait", "--timeout", (s.timeout / 2).String()}, subscribers...)...)
}

// WaitParked is Wait for a site in which records may be parked.
func (s *Site) WaitParked(subscribers ...string) {
	s.t.Helper()
	s.Wait(append(subscribers, "--allow-parked")...)
}

// Status returns what "tidings status" knows.
func (s *Site) Status() (current status.Status) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.Must("status", "--json")), &current))
	return current
}
