package localserver

import (
	"context"
	"slices"
	"strconv"
)

// Temporal is a development server with the namespace "default".
type Temporal struct {
	*Process
	UI string // the web UI's URL, or "" if there is none
}

// TemporalOptions adds the web UI to Options, whose Settings are dynamic config values, written "key=JSON".
type TemporalOptions struct {
	Options
	UI     bool
	UIPort int // preferred, like Port
}

// StartTemporal starts a server whose workflows outlive a restart.
func StartTemporal(ctx context.Context, options TemporalOptions) (*Temporal, error) {
	program, err := find("temporal", "demo")
	if err != nil {
		return nil, err
	}
	s := new(Temporal)
	_, err = launch(ctx, "temporal", options.Options, func(p *Process) error {
		s.Process = p
		ui := []string{"--headless"}
		if options.UI {
			port, err := FreePort(options.UIPort)
			if err != nil {
				return err
			}
			s.UI = "http://" + loopback(port)
			ui = []string{"--ui-port", strconv.Itoa(port)}
		}
		synchronous := "synchronous=NORMAL"
		if p.persistent {
			synchronous = "synchronous=FULL" // a power cut loses no commit
		}
		p.env = []string{"TEMPORAL_VERSION_CHECK_DISABLED=1"} // otherwise the server calls out to check for updates
		p.argv = slices.Concat([]string{
			program, "server", "start-dev", "--ip", "127.0.0.1", "--port", strconv.Itoa(p.Port), "--log-level", "error",
			"--db-filename", p.path("db"), "--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", synchronous,
		}, ui, prefixed("--dynamic-config-value=", options.Settings...))
		p.ready = func(ctx context.Context) error {
			if err := p.probeTCP(ctx); err != nil {
				return err
			}
			if _, err := s.CLI(ctx, "operator", "namespace", "describe", "--namespace", "default"); err != nil || s.UI == "" {
				return err
			}
			return probeHTTP(ctx, s.UI+"/api/v1/namespaces")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// CLI runs the temporal command against this server and returns what it prints.
func (s *Temporal) CLI(ctx context.Context, args ...string) (string, error) {
	output, err := s.run(ctx, nil, slices.Concat(s.argv[:1], args, []string{"--address", s.Address})...)
	return string(output), err
}
