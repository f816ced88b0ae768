// Package pgdb holds what the PostgreSQL source and target must agree on: how to connect, the
// settings that fix a value's text, and the kind of each type.
package pgdb

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidings/tidings/internal/config"
)

// PinText fixes the text of every value until the transaction ends. It is several statements with
// no final semicolon, to follow "BEGIN; " in pgx.TxOptions.BeginQuery.
const PinText = `SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = 'postgres'; ` +
	`SET LOCAL bytea_output = 'hex'; SET LOCAL extra_float_digits = 3; SET LOCAL lc_monetary = 'C'`

// Pool prepares a pool that keeps no session state, and does not connect yet. The role, such as
// "source", names it in errors and in pg_stat_activity. The URL's pool_max_conns beats maxConns.
func Pool(url config.URL, role string, maxConns int32) (*pgxpool.Pool, error) {
	cfg, err := pgxpool.ParseConfig(string(url))
	if err != nil {
		return nil, fmt.Errorf("%s %s: the URL is not one that PostgreSQL clients accept; check its parameters", role, url)
	}
	if !strings.Contains(string(url), "pool_max_conns") {
		cfg.MaxConns = maxConns
	}
	if cfg.ConnConfig.ConnectTimeout == 0 {
		cfg.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	// Unnamed statements survive a pooler in transaction mode, and are planned for today's tables.
	cfg.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	cfg.ConnConfig.RuntimeParams["application_name"] = "tidings " + role
	cfg.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", role, url, err)
	}
	return pool, nil
}

// Encoding returns the character set of a database.
func Encoding(ctx context.Context, url config.URL, role string) (encoding string, err error) {
	pool, err := Pool(url, role, 1)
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
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}
