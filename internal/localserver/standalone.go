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
)

// Standalone is the store and the Temporal server of one site, with their data in a folder that lasts.
type Standalone struct {
	Folder string // absolute

	lock                    *flock.Flock
	password                string
	storePort, temporalPort int
	running                 []*Process
}

// OpenStandalone claims a folder, which it makes if need be, and chooses ports. It starts nothing.
func OpenStandalone(folder string) (_ *Standalone, err error) {
	s := new(Standalone)
	if s.Folder, err = filepath.Abs(folder); err != nil {
		return nil, err
	}
	// Others may pass through, as PostgreSQL runs as another user under root. All inside is private.
	if err := os.MkdirAll(s.Folder, 0o711); err != nil {
		return nil, err
	}
	s.lock = flock.New(filepath.Join(s.Folder, "lock"))
	if got, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !got {
		return nil, fmt.Errorf("another process runs a site in %s; stop it, or choose another folder", s.Folder)
	}
	if s.password, err = s.keptPassword(); err == nil {
		s.storePort, err = FreePort(0)
	}
	if err == nil {
		s.temporalPort, err = FreePort(0)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// keptPassword makes the password before the store, so that a store never has one that was lost.
func (s *Standalone) keptPassword() (string, error) {
	path := filepath.Join(s.Folder, "password")
	kept, err := os.ReadFile(path)
	if password := strings.TrimSpace(string(kept)); password != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return password, err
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
	temporal, err := StartTemporal(ctx, TemporalOptions{Options: Options{Port: s.temporalPort, Folder: filepath.Join(s.Folder, "temporal")}})
	if err != nil {
		return err
	}
	if s.running = append(s.running, temporal.Process); store.Port != s.storePort || temporal.Port != s.temporalPort {
		return errors.New("another program has just taken a port; start again")
	}
	return nil
}

// Tend restarts a server that has died, until the context ends.
func (s *Standalone) Tend(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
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

// Close stops the servers in order and gives up the folder, whose data stays.
func (s *Standalone) Close() (err error) {
	for _, p := range s.running {
		err = errors.Join(err, p.Close())
	}
	return errors.Join(err, s.lock.Close())
}
