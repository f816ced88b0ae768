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

// stage is the servers, databases and files that the example runs on. It can be closed at any point.
type stage struct {
	postgres *localserver.Postgres
	broker   *localserver.Mosquitto
	temporal *localserver.Temporal

	folder    string
	config    string // the path of the example's config, filled in
	file      *config.File
	databases map[string]*sql.DB
}

func (s *stage) build(ctx context.Context) (err error) {
	if s.folder, err = os.MkdirTemp("", "tidings-demo-"); err != nil {
		return err
	}
	group, starting := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		if s.postgres, err = localserver.StartPostgres(starting, localserver.Options{Port: 5432}); err != nil {
			return err
		}
		return s.createDatabases(starting)
	})
	group.Go(func() (err error) {
		s.temporal, err = localserver.StartTemporal(starting, localserver.TemporalOptions{Options: localserver.Options{Port: 7233}, UI: true, UIPort: 8233})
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
	// The broker's accounts come from the config, which only then can name the broker's port.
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
func (s *stage) startBroker(ctx context.Context) error {
	accounts, err := acl.Accounts(s.file)
	if err != nil {
		return err
	}
	passwords, err := acl.MosquittoPasswords(accounts)
	if err != nil {
		return err
	}
	s.broker, err = localserver.StartMosquitto(ctx, localserver.MosquittoOptions{Options: localserver.Options{Port: 1883}, PasswordFile: passwords, ACL: acl.MosquittoRules(accounts)})
	return err
}

func (s *stage) createDatabases(ctx context.Context) error {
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
		if db, err = sql.Open("pgx", string(address)); err != nil {
			return err
		}
		s.databases[name] = db
		if _, err := db.ExecContext(ctx, script); err != nil {
			return fmt.Errorf("preparing the database %s: %w", name, err)
		}
	}
	return nil
}

// schoolPath returns the path of the school's SQLite file as a URL spells it.
func (s *stage) schoolPath() string {
	return (&url.URL{Path: "/" + strings.TrimPrefix(filepath.ToSlash(s.folder), "/") + "/school.db"}).EscapedPath()
}

var variable = regexp.MustCompile(`\$\{(\w+)(?::-([^}]*))?}`)

// writeConfig fills the variables in, so that the file works in any terminal, and loads it.
func (s *stage) writeConfig(values map[string]string) error {
	text := variable.ReplaceAllStringFunc(education.Config, func(use string) string {
		parts := variable.FindStringSubmatch(use)
		return cmp.Or(values[parts[1]], parts[2])
	})
	err := os.WriteFile(s.config, []byte(text+"\nkey_file: key\n"), 0o600)
	if err == nil {
		s.file, err = config.Load(s.config)
	}
	return err
}

// psql returns the shortest name that starts PostgreSQL's client.
func (s *stage) psql() string {
	if _, err := exec.LookPath("psql"); err == nil {
		return "psql"
	}
	return filepath.Join(s.postgres.Programs, "psql")
}

func (s *stage) close() (err error) {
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
