package localserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidings/tidings/internal/config"
)

// Postgres is a PostgreSQL server that trusts every role. Its superuser is "postgres".
type Postgres struct {
	*Process
	Programs string // the folder of this version's psql, pg_dump and the like

	password string // only a standalone site's server asks for one
}

// StartPostgres starts a new cluster in UTF-8, the C locale and UTC. Settings are written "name=value".
func StartPostgres(ctx context.Context, options Options) (*Postgres, error) {
	return StartPostgresWithPassword(ctx, options, "")
}

// StartPostgresWithPassword is StartPostgres for a cluster that asks for a password, unless that is empty.
func StartPostgresWithPassword(ctx context.Context, options Options, password string) (*Postgres, error) {
	program, err := find("postgres", "demo")
	if err != nil {
		return nil, err
	}
	program = cmp.Or(programForData(options.Folder), program)
	s := &Postgres{Programs: filepath.Dir(resolved(program)), password: password}
	_, err = launch(ctx, "postgres", options, func(p *Process) error {
		s.Process = p
		settings := append([]string{"listen_addresses=127.0.0.1", "unix_socket_directories=", "timezone=UTC"}, options.Settings...)
		p.argv = append([]string{program, "-D", p.path("data"), "-p", strconv.Itoa(p.Port)}, prefixed("--", settings...)...)
		// These are the fast and the immediate shutdown. SIGKILL would leave shared memory behind.
		p.stopSignal, p.parentDeathSignal = syscall.SIGINT, syscall.SIGQUIT
		p.ready = func(ctx context.Context) error { return s.exec(ctx, "SELECT 1") }
		if err := p.dropRoot(); err != nil {
			return err
		}
		return s.initialize(ctx)
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// programForData returns the server of the major version that created a folder's data, or "" if there is no data
// or no such server. No other version can open the data, and Debian keeps old versions beside newer ones.
func programForData(folder string) string {
	if folder == "" {
		return ""
	}
	version, err := os.ReadFile(filepath.Join(folder, "data", "PG_VERSION"))
	if err != nil {
		return ""
	}
	program, err := exec.LookPath(filepath.Join("/usr/lib/postgresql", strings.TrimSpace(string(version)), "bin", "postgres"))
	if err != nil {
		return ""
	}
	return program
}

// initialize creates the cluster in another folder and then renames that, so that an interrupted initdb leaves no partial cluster.
func (s *Postgres) initialize(ctx context.Context) error {
	if _, err := os.Stat(s.path("data")); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.RemoveAll(s.path("new")); err != nil {
		return err
	}
	argv := []string{s.tool("initdb"), "-D", s.path("new"), "-U", "postgres", "-E", "UTF8", "--locale=C"}
	if !s.persistent {
		argv = append(argv, "--no-sync")
	}
	if s.password == "" {
		argv = append(argv, "-A", "trust")
	} else {
		if err := s.write("password", s.password); err != nil {
			return err
		}
		defer func() { _ = os.Remove(s.path("password")) }()
		argv = append(argv, "-A", "scram-sha-256", "--pwfile", s.path("password"))
	}
	if _, err := s.run(ctx, nil, argv...); err != nil {
		return err
	}
	return os.Rename(s.path("new"), s.path("data"))
}

// URL returns the superuser's URL for a database.
func (s *Postgres) URL(database string) config.URL {
	return PostgresURL(s.Address, s.password, database)
}

// PostgresURL returns the superuser's URL for a database of a server that need not run yet.
func PostgresURL(address, password, database string) config.URL {
	user := url.User("postgres")
	if password != "" {
		user = url.UserPassword("postgres", password)
	}
	return config.URL(fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", user, address, url.PathEscape(database)))
}

// CreateDatabase makes an empty database and returns its URL.
func (s *Postgres) CreateDatabase(ctx context.Context, name string) (config.URL, error) {
	return s.URL(name), s.exec(ctx, "CREATE DATABASE "+pgx.Identifier{name}.Sanitize())
}

// DropDatabase ends a database's connections and removes it, with its replication slots.
func (s *Postgres) DropDatabase(ctx context.Context, name string) error {
	quoted := pgx.Identifier{name}.Sanitize()
	if err := s.exec(ctx, "ALTER DATABASE "+quoted+" ALLOW_CONNECTIONS false"); err != nil {
		return err
	}
	// FORCE does not end a connection that holds a slot.
	literal := "'" + strings.ReplaceAll(name, "'", "''") + "'"
	const endReaders = "SELECT pg_terminate_backend(active_pid, 60000) FROM pg_replication_slots WHERE database = "
	if err := s.exec(ctx, endReaders+literal); err != nil {
		return err
	}
	return s.exec(ctx, "DROP DATABASE "+quoted+" WITH (FORCE)")
}

// Dump returns pg_dump's archive of a database.
func (s *Postgres) Dump(ctx context.Context, database string) ([]byte, error) {
	return s.run(ctx, nil, s.tool("pg_dump"), "--format=custom", "--dbname="+string(s.URL(database)))
}

// Restore replaces an existing database by a dump, which may come from another database or server.
func (s *Postgres) Restore(ctx context.Context, database string, dump []byte) error {
	if err := s.DropDatabase(ctx, database); err != nil {
		return err
	}
	created, err := s.CreateDatabase(ctx, database)
	if err != nil {
		return err
	}
	_, err = s.run(ctx, dump, s.tool("pg_restore"), "--single-transaction", "--dbname="+string(created))
	return err
}

func (s *Postgres) tool(name string) string { return filepath.Join(s.Programs, name) }

func (s *Postgres) exec(ctx context.Context, sql string) error {
	conn, err := pgconn.Connect(ctx, string(s.URL("postgres")))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return conn.Exec(ctx, sql).Close()
}

// PgBouncer pools by transaction in front of every database of one Postgres.
type PgBouncer struct{ *Process }

// StartPgBouncer starts a pooler that admits the user "postgres". Settings are lines of its [pgbouncer] section.
func StartPgBouncer(ctx context.Context, backend *Postgres, options Options) (*PgBouncer, error) {
	program, err := find("pgbouncer", "test")
	if err != nil {
		return nil, err
	}
	p, err := launch(ctx, "pgbouncer", options, func(p *Process) error {
		p.argv = []string{program, p.path("pgbouncer.ini")}
		p.stopSignal = syscall.SIGQUIT // its SIGTERM waits for clients
		if err := p.dropRoot(); err != nil {
			return err
		}
		if err := p.write("users", `"postgres" ""`); err != nil {
			return err
		}
		return p.write("pgbouncer.ini", append([]string{
			"[databases]", fmt.Sprintf("* = host=127.0.0.1 port=%d", backend.Port),
			"[pgbouncer]", "listen_addr = 127.0.0.1", fmt.Sprintf("listen_port = %d", p.Port), "unix_socket_dir =",
			"auth_type = trust", "auth_file = " + p.path("users"), "pool_mode = transaction",
		}, options.Settings...)...)
	})
	if err != nil {
		return nil, err
	}
	return &PgBouncer{p}, nil
}

// URL returns the superuser's URL for a database, through the pooler.
func (s *PgBouncer) URL(database string) config.URL { return PostgresURL(s.Address, "", database) }
