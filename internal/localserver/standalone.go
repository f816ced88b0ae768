package localserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/sleep"
)

// Standalone is the store and the Temporal server of one site, with their data in a persistent folder.
type Standalone struct {
	Folder string // absolute

	lock                    *flock.Flock
	password                string
	storePort, temporalPort int
	running                 []*Process
}

// OpenStandalone locks a folder, which it creates if needed, and chooses ports. It starts nothing.
func OpenStandalone(folder string) (*Standalone, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	// Other users may traverse the folder, because under root PostgreSQL runs as another user. Its contents are private.
	if err := os.MkdirAll(folder, 0o711); err != nil {
		return nil, err
	}
	s := &Standalone{Folder: folder, lock: flock.New(filepath.Join(folder, "lock"))}
	locked, err := s.lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, fmt.Errorf("another process runs a site in %s; stop it, or choose another folder", folder)
	}
	if err := s.configure(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// configure sets the store's password and both ports.
func (s *Standalone) configure() (err error) {
	s.password, err = s.loadOrCreatePassword()
	if err != nil {
		return err
	}
	s.storePort, err = FreePort(0)
	if err != nil {
		return err
	}
	s.temporalPort, err = FreePort(0)
	return err
}

// loadOrCreatePassword saves a new password before the store is created, so that a crash cannot leave
// a store whose password is unknown.
func (s *Standalone) loadOrCreatePassword() (string, error) {
	path := filepath.Join(s.Folder, "password")
	saved, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if password := strings.TrimSpace(string(saved)); password != "" {
		return password, nil
	}
	if _, err := os.Stat(filepath.Join(s.Folder, "store", "data")); err == nil {
		return "", fmt.Errorf("the store's password is missing; restore %s from a backup, or start in a new folder", path)
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	password := rand.Text()
	_, err = file.WriteString(password + "\n")
	return password, errors.Join(err, file.Sync(), file.Close())
}

// Store returns the URL that the store has once started.
func (s *Standalone) Store() config.URL {
	return postgresURL(loopback(s.storePort), s.password, "postgres")
}

// Temporal returns the address that Temporal has once started.
func (s *Standalone) Temporal() string { return loopback(s.temporalPort) }

// Start starts both servers on the folder's data.
func (s *Standalone) Start(ctx context.Context) error {
	store, err := startPostgres(ctx, Options{Port: s.storePort, Folder: filepath.Join(s.Folder, "store")}, s.password)
	if err != nil {
		return err
	}
	s.running = append(s.running, store.Process)
	options := Options{Port: s.temporalPort, Folder: filepath.Join(s.Folder, "temporal")}
	temporal, err := StartTemporal(ctx, TemporalOptions{Options: options})
	if err != nil {
		return err
	}
	s.running = append(s.running, temporal.Process)
	if store.Port != s.storePort || temporal.Port != s.temporalPort {
		return errors.New("another program has just taken a port; start again")
	}
	return nil
}

// Supervise restarts a server that has died, until the context ends.
func (s *Standalone) Supervise(ctx context.Context) {
	for {
		if err := sleep.For(ctx, time.Second); err != nil {
			return
		}
		for _, p := range s.running {
			if p.PID() == 0 {
				slog.WarnContext(ctx, "restarting a server that has ended", "server", p.name, "log", p.path("log"))
				if err := p.Restart(ctx); err != nil && ctx.Err() == nil {
					slog.ErrorContext(ctx, "cannot restart a server", "server", p.name, "error", err)
				}
			}
		}
	}
}

// Close stops the servers cleanly and unlocks the folder, whose data stays.
func (s *Standalone) Close() (err error) {
	for _, p := range s.running {
		err = errors.Join(err, p.Close())
	}
	return errors.Join(err, s.lock.Close())
}
