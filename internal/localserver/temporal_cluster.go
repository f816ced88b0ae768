package localserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// production is what a Temporal cluster takes from the compose project in deploy/production.
type production struct {
	Services struct {
		Postgres struct{ Command []string }
		Temporal struct{ Environment map[string]string }
	}

	folder   string
	password string // of every role
}

// StartTemporalCluster starts Temporal's production server and a PostgreSQL for it, from the files of the compose project
// in a folder, whose path must be absolute. Only addresses, paths and the log level differ from that project's.
// Stop, Kill and Freeze leave the PostgreSQL running.
func StartTemporalCluster(ctx context.Context, folder string) (*Temporal, error) {
	project := production{folder: folder, password: rand.Text()}
	compose, err := os.ReadFile(filepath.Join(folder, "compose.yaml"))
	if err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(compose, &project); err != nil {
		return nil, fmt.Errorf("compose.yaml: %w", err)
	}
	settings := slices.DeleteFunc(project.Services.Postgres.Command, func(word string) bool { return !strings.Contains(word, "=") })
	database, err := StartPostgresWithPassword(ctx, Options{Settings: settings}, project.password)
	if err != nil {
		return nil, err
	}
	if err := project.createDatabases(ctx, database); err != nil {
		return nil, errors.Join(err, database.Close())
	}
	s := &Temporal{database: database}
	if _, err := launch(ctx, "temporal", Options{}, func(p *Process) error { return project.prepare(ctx, s, p) }); err != nil {
		return nil, errors.Join(err, database.Close())
	}
	if err := project.setUp(ctx, s, "namespace"); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (c production) createDatabases(ctx context.Context, database *Postgres) error {
	script, err := os.ReadFile(filepath.Join(c.folder, "databases.sql"))
	if err != nil {
		return err
	}
	database.env = []string{"STORE_PASSWORD=" + c.password, "TEMPORAL_PASSWORD=" + c.password}
	_, err = database.run(ctx, script, database.tool("psql"), "--set=ON_ERROR_STOP=1", string(database.URL("postgres")))
	return err
}

// prepare fills in the server's process, and makes its schema.
func (c production) prepare(ctx context.Context, s *Temporal, p *Process) error {
	cli, cliErr := find("temporal", "cluster")
	server, serverErr := find("temporal-server", "cluster")
	sqlTool, sqlToolErr := find("temporal-sql-tool", "cluster")
	if err := errors.Join(cliErr, serverErr, sqlToolErr); err != nil {
		return err
	}
	s.Process, s.cli = p, cli
	env, err := c.environment(s)
	if err != nil {
		return err
	}
	p.env = append(env, "PATH="+strings.Join([]string{filepath.Dir(sqlTool), filepath.Dir(cli), os.Getenv("PATH")}, ":"))
	p.argv = []string{server, "start"}
	p.ready = func(ctx context.Context) error {
		if err := p.probeTCP(ctx); err != nil {
			return err
		}
		_, err := s.CLI(ctx, "operator", "cluster", "health")
		return err
	}
	for range 2 { // each "docker compose up" repeats it
		if err := c.setUp(ctx, s, "schema"); err != nil {
			return err
		}
	}
	return nil
}

// environment returns the variables of the server and of temporal-setup.sh. Of two with one name, the later counts.
func (c production) environment(s *Temporal) (env []string, err error) {
	for name, value := range c.Services.Temporal.Environment {
		env = append(env, name+"="+value)
	}
	databasePort := strconv.Itoa(s.database.Port)
	env = append(env,
		"POSTGRES_SEEDS=127.0.0.1", "DB_PORT="+databasePort, "POSTGRES_PWD="+c.password,
		"SQL_HOST=127.0.0.1", "SQL_PORT="+databasePort, "SQL_PASSWORD="+c.password,
		"BIND_ON_IP=127.0.0.1", "FRONTEND_GRPC_PORT="+strconv.Itoa(s.Port), "TEMPORAL_ADDRESS="+s.Address,
		"DYNAMIC_CONFIG_FILE_PATH="+filepath.Join(c.folder, "temporal.yaml"),
		"LOG_LEVEL=error", "TEMPORAL_VERSION_CHECK_DISABLED=1")
	for _, name := range []string{
		"FRONTEND_HTTP", "FRONTEND_MEMBERSHIP", "HISTORY_GRPC", "HISTORY_MEMBERSHIP",
		"MATCHING_GRPC", "MATCHING_MEMBERSHIP", "WORKER_GRPC", "WORKER_MEMBERSHIP",
	} {
		port, err := FreePort(0)
		if err != nil {
			return nil, err
		}
		env = append(env, fmt.Sprintf("%s_PORT=%d", name, port))
	}
	return env, nil
}

func (c production) setUp(ctx context.Context, s *Temporal, step string) error {
	_, err := s.run(ctx, nil, "/bin/sh", filepath.Join(c.folder, "temporal-setup.sh"), step)
	return err
}
