package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the demo reads the databases without the product's engines
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/tidings/tidings/deploy/examples/education"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/setup/acl"
)

// The databases. A target has the name of its subscriber.
const (
	sourceName = "edu"
	city       = "city"
	district   = "district"
	school     = "school"
)

// environment is the servers, databases and files that the example runs on. It can be closed at any point.
type environment struct {
	postgres *localserver.Postgres
	broker   *localserver.Mosquitto
	temporal *localserver.Temporal

	folder    string
	config    string // the path of the example's config, filled in
	file      *config.File
	databases map[string]*sql.DB
}

func (s *environment) start(ctx context.Context) (err error) {
	s.folder, err = os.MkdirTemp("", "tidings-demo-")
	if err != nil {
		return err
	}
	group, starting := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.postgres, err = localserver.StartPostgres(starting, localserver.Options{Port: 5432})
		if err != nil {
			return err
		}
		return s.createDatabases(starting)
	})
	group.Go(func() (err error) {
		options := localserver.TemporalOptions{Options: localserver.Options{Port: 7233}, UI: true, UIPort: 8233}
		s.temporal, err = localserver.StartTemporal(starting, options)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	port, err := localserver.FreePort(8480)
	if err != nil {
		return err
	}
	s.config = filepath.Join(s.folder, "tidings.yaml")
	values := map[string]string{
		"TEMPORAL_ADDRESS": s.temporal.Address,
		"TEMPORAL_UI":      s.temporal.UI,
		"MQTT_PASSWORD":    rand.Text(),
		"LISTEN":           fmt.Sprint("127.0.0.1:", port),
		"SOURCE_URL":       string(s.postgres.URL(sourceName)),
		"CITY_URL":         string(s.postgres.URL(city)),
		"DISTRICT_URL":     string(s.postgres.URL(district)),
		"SCHOOL_URL":       "sqlite://" + s.schoolPath(),
		"RIVERSIDE_TOKEN":  rand.Text(),
	}
	// The broker's accounts come from the config, and the config needs the broker's port. So it is written twice.
	if err := s.writeConfig(values); err != nil {
		return err
	}
	if err := s.startBroker(ctx); err != nil {
		return err
	}
	values["MQTT_URL"] = string(s.broker.URL())
	return s.writeConfig(values)
}

// startBroker admits only the hub and the grants, each to its own topics.
func (s *environment) startBroker(ctx context.Context) error {
	accounts, err := acl.Accounts(s.file)
	if err != nil {
		return err
	}
	passwords, err := acl.MosquittoPasswords(accounts)
	if err != nil {
		return err
	}
	s.broker, err = localserver.StartMosquitto(ctx, localserver.MosquittoOptions{
		Options: localserver.Options{Port: 1883}, PasswordFile: passwords, ACL: acl.MosquittoRules(accounts),
	})
	return err
}

func (s *environment) createDatabases(ctx context.Context) error {
	db, err := sql.Open("sqlite", "file:"+s.schoolPath()+"?_pragma=busy_timeout(30000)")
	if err != nil {
		return err
	}
	s.databases = map[string]*sql.DB{school: db}
	if err := db.PingContext(ctx); err != nil { // makes the file
		return err
	}
	for name, script := range map[string]string{sourceName: education.Schema + education.Seed, city: "", district: education.District} {
		address, err := s.postgres.CreateDatabase(ctx, name)
		if err != nil {
			return err
		}
		db, err := sql.Open("pgx", string(address))
		if err != nil {
			return err
		}
		s.databases[name] = db
		if _, err := db.ExecContext(ctx, script); err != nil {
			return fmt.Errorf("preparing the database %s: %w", name, err)
		}
	}
	return nil
}

// schoolPath returns the path of the school's SQLite file escaped for a URL.
func (s *environment) schoolPath() string {
	return (&url.URL{Path: "/" + strings.TrimPrefix(filepath.ToSlash(s.folder), "/") + "/school.db"}).EscapedPath()
}

var variable = regexp.MustCompile(`\$\{(\w+)(?::-([^}]*))?}`)

// writeConfig fills the variables in, so that the file works in any terminal, and loads it.
func (s *environment) writeConfig(values map[string]string) error {
	text := variable.ReplaceAllStringFunc(education.Config, func(use string) string {
		parts := variable.FindStringSubmatch(use)
		return cmp.Or(values[parts[1]], parts[2])
	})
	if err := os.WriteFile(s.config, []byte(text+"\nkey_file: key\n"), 0o600); err != nil {
		return err
	}
	file, err := config.Load(s.config)
	s.file = file
	return err
}

// psql returns the shortest name that starts PostgreSQL's client.
func (s *environment) psql() string {
	if _, err := exec.LookPath("psql"); err == nil {
		return "psql"
	}
	return filepath.Join(s.postgres.Programs, "psql")
}

func (s *environment) close() (err error) {
	for _, db := range s.databases {
		err = errors.Join(err, db.Close())
	}
	if s.temporal != nil {
		err = errors.Join(err, s.temporal.Close())
	}
	if s.broker != nil {
		err = errors.Join(err, s.broker.Close())
	}
	if s.postgres != nil {
		err = errors.Join(err, s.postgres.Close())
	}
	return errors.Join(err, os.RemoveAll(s.folder))
}
