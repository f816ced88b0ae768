// Package pgdb holds what the PostgreSQL source, store and target must agree on: how to connect, the
// settings that their statements run under, and the kind of each type.
package pgdb

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidings/tidings/internal/config"
)

// targetIdleTime is how long a target's unused connection is kept, as a process may have a thousand targets.
const targetIdleTime = 8 * time.Second

// Open prepares a pool, and does not connect yet. The role, such as
// "source", names it in errors and in pg_stat_activity. The URL's pool_max_conns overrides maxConns.
func Open(url config.URL, role string, maxConns int32) (*DB, error) {
	cfg, err := pgxpool.ParseConfig(string(url))
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", role, url, urlError(url, err))
	}
	sized := strings.Contains(string(url), "pool_max_conns")
	if !sized {
		cfg.MaxConns = maxConns
	}
	if role == "target" && !strings.Contains(string(url), "pool_max_conn_idle_time") {
		cfg.MaxConnIdleTime = targetIdleTime
		cfg.HealthCheckPeriod = targetIdleTime / 2
	}
	if cfg.ConnConfig.ConnectTimeout == 0 {
		cfg.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	// Unnamed statements survive a pooler in transaction mode, and are planned for today's tables.
	cfg.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	cfg.ConnConfig.RuntimeParams["application_name"] = "tidings " + role
	cfg.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	cfg.AfterConnect = setUpSession
	var opened atomic.Pointer[pgxpool.Pool] // with pool_min_conns, the pool connects before it is returned
	cfg.BeforeConnect = func(ctx context.Context, _ *pgx.ConnConfig) error {
		spares.awaitRoom(ctx, opened.Load())
		return nil
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", role, url, err)
	}
	opened.Store(pool)
	if !sized {
		spares.add(pool, fmt.Sprintf("%s:%d", cfg.ConnConfig.Host, cfg.ConnConfig.Port))
	}
	return &DB{pool: pool}, nil
}

// Encoding returns the character set of a database.
func Encoding(ctx context.Context, url config.URL, role string) (encoding string, err error) {
	pool, err := Open(url, role, 1)
	if err != nil {
		return "", err
	}
	defer pool.Close()
	if err := pool.QueryRow(ctx, "SELECT getdatabaseencoding()::text").Scan(&encoding); err != nil {
		return "", fmt.Errorf("%s %s: %w", role, url, err)
	}
	return encoding, nil
}

// Querier is a pool, a connection or a transaction.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// Code returns the SQLSTATE of an error from the server, and "" for any other.
func Code(err error) string {
	if serverErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return serverErr.Code
	}
	return ""
}
