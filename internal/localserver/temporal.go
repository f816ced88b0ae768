package localserver

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"time"
)

// temporalStartLimit is how long Temporal lets its services take to start, before it exits.
const temporalStartLimit = time.Minute

// Temporal is a server with the namespace "default".
type Temporal struct {
	*Process
	UI string // the web UI's URL, or "" if there is none

	cli      string
	database *Postgres // nil for a development server
}

// TemporalOptions adds the web UI to Options, whose Settings are dynamic config values, written "key=JSON".
type TemporalOptions struct {
	Options
	UI     bool
	UIPort int // preferred, like Port
}

// StartTemporal starts a development server whose workflows outlive a restart.
func StartTemporal(ctx context.Context, options TemporalOptions) (*Temporal, error) {
	program, err := find("temporal", "demo")
	if err != nil {
		return nil, err
	}
	s := &Temporal{cli: program}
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
			if err := s.probeBanner(); err != nil {
				return err
			}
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

// probeBanner succeeds once a development server has printed its address, as it does when all its services have started.
// It answers requests before that, but on a busy machine they delay the start past its limit.
func (s *Temporal) probeBanner() error {
	if time.Since(s.started) > temporalStartLimit { // another version may print another banner
		return nil
	}
	log, err := os.Open(s.path("log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	printed, err := io.ReadAll(io.NewSectionReader(log, s.logFrom, math.MaxInt32))
	if err != nil {
		return err
	}
	if !bytes.Contains(printed, []byte("Server: ")) {
		return errors.New("its services are starting")
	}
	return nil
}

// Close ends the server, and its PostgreSQL if it has one.
func (s *Temporal) Close() error {
	err := s.Process.Close()
	if s.database == nil {
		return err
	}
	return errors.Join(err, s.database.Close())
}

// CLI runs the temporal command against this server and returns what it prints.
func (s *Temporal) CLI(ctx context.Context, args ...string) (string, error) {
	output, err := s.run(ctx, nil, slices.Concat([]string{s.cli}, args, []string{"--address", s.Address})...)
	return string(output), err
}
