// Package postgres captures the changes of a PostgreSQL database, version 14 or later, with triggers or from its log.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// Source implements source.Source.
type Source struct {
	pool          *pgdb.DB
	options       source.Options
	lastEmptyPoll atomic.Pointer[poll]
}

var _ source.Source = (*Source)(nil)

// New prepares a pool, and does not connect yet.
func New(options source.Options) (*Source, error) {
	pool, err := pgdb.Open(options.URL, "source", 6)
	if err != nil {
		return nil, err
	}
	return &Source{pool: pool, options: options}, nil
}

// Close waits for the queries under way.
func (s *Source) Close() { s.pool.Close() }

// settings apply to the source's transactions. With row_security off, a policy fails a query instead of hiding rows, which
// would then count as deleted. The idle timeout frees the locks of a frozen process. Schema tidings is taken off the search
// path: a role named tidings has it there, where it would hide an application's table named "mark" or "change".
const settings = `; SET LOCAL row_security = off; SET LOCAL jit = off; SET LOCAL random_page_cost = 1.1;
	SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL idle_in_transaction_session_timeout = '60s';
	SELECT set_config('search_path',
		array_to_string(ARRAY(SELECT quote_ident(s) FROM unnest(current_schemas(false)) s WHERE s <> 'tidings'), ','), true)
	WHERE 'tidings' = ANY (current_schemas(false))`

const (
	beginRead  = pgdb.BeginRead + "; SET LOCAL lock_timeout = '5s'" + settings
	beginWrite = pgdb.BeginWrite + settings
)

func (s *Source) transact(ctx context.Context, begin string, do func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{BeginQuery: begin}, do)
}

// wrapError adds the source's URL to an error, and the remedy if one is known. It returns nil and a BrokenError unchanged.
func (s *Source) wrapError(err error) error {
	if _, broken := errors.AsType[*source.BrokenError](err); err == nil || broken {
		return err
	}
	switch pgdb.Code(err) {
	case undefinedTable, undefinedSchema, undefinedFunction:
		return fmt.Errorf("source %s: %w; run tidings apply to install capture", s.options.URL, err)
	case insufficientPrivilege:
		return fmt.Errorf("source %s: %w; have an administrator run the statements that tidings plan prints", s.options.URL, err)
	}
	return fmt.Errorf("source %s: %w", s.options.URL, err)
}

// The SQLSTATEs, and classes of them, that are told apart.
const (
	dataException         = "22"
	duplicateObject       = "42710"
	limitExceeded         = "53400"
	wrongState            = "55000"
	undefinedSchema       = "3F000"
	deadlockDetected      = "40P01"
	insufficientPrivilege = "42501"
	undefinedFunction     = "42883"
	undefinedTable        = "42P01"
	lockNotAvailable      = "55P03"
	queryCanceled         = "57014"
)

func isLocked(err error) bool {
	return pgdb.Code(err) == lockNotAvailable || pgdb.Code(err) == deadlockDetected
}

// classifyError turns the failure of a statement on the user's tables into a BrokenError, unless the server
// or the connection is at fault. Only messages about a statement's text are kept: others may quote a row.
func classifyError(description string, err error) error {
	serverErr, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || serverErr.SeverityUnlocalized != "ERROR":
		return err
	case isLocked(err):
		return lockedError{source.Broken("%s waits for a lock that another transaction holds; it goes on once that one ends", description)}
	case serverErr.Code == queryCanceled:
		return source.Broken("%s was cancelled on the server; if it is slow, add an index", description)
	case serverErr.Code == insufficientPrivilege:
		return source.Broken("%s fails: %s; grant the source's role that right, or BYPASSRLS for a table with row security",
			description, serverErr.Message)
	}
	switch serverErr.Code[:2] {
	case "08", "40", "53", "57", "58": // connection, rollback, resources, operator intervention, system
		return err
	case "0A", "25", "3F", "42": // unsupported feature, transaction state, schema name, syntax or access rule
		return source.Broken("%s fails: %s; make the definition and the database agree, then run tidings apply",
			description, serverErr.Message)
	}
	return source.Broken("%s fails with SQLSTATE %s; run it by hand to see the value, and correct that or the query",
		description, serverErr.Code)
}

// identifier quotes a name.
func identifier(name string) string { return pgx.Identifier{name}.Sanitize() }

var namePart = regexp.MustCompile(`"(?:[^"]|"")*"|[^."\s]+`)

// tableName quotes each part of a table's name as the config gives it, so that it may be a reserved word such as user.
func tableName(sqlName string) string {
	return joinEach(namePart.FindAllString(sqlName, -1), ".", func(_ int, part string) string {
		if part[0] == '"' {
			return part
		}
		return identifier(strings.Map(func(r rune) rune {
			if r > unicode.MaxASCII { // PostgreSQL folds no others
				return r
			}
			return unicode.ToLower(r)
		}, part))
	})
}

// joinEach formats each item, given its number from 1, and joins the results.
func joinEach[T any](items []T, separator string, format func(n int, item T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(i+1, item)
	}
	return strings.Join(parts, separator)
}

// queryAll runs a query whose columns are the fields of T, in order.
func queryAll[T any](ctx context.Context, q pgdb.Querier, sql string, args ...any) ([]T, error) {
	rows, _ := q.Query(ctx, sql, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}
