// Package postgres writes a subscriber's rows to PostgreSQL. It keeps no state in a session, so it
// works behind a pooler in transaction mode.
package postgres

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

const maxConns = 4

// Target is a PostgreSQL database. Its ledger is in the schema tidings_target.
type Target struct {
	// SkipTriggers keeps writes from firing triggers, except those that are ENABLE ALWAYS. Set it before the first call.
	SkipTriggers bool

	url  config.URL
	pool *pgdb.DB

	mu     sync.Mutex
	tables map[string]cachedTable
}

var _ target.Target = (*Target)(nil)

// New does not connect yet.
func New(url config.URL) (*Target, error) {
	pool, err := pgdb.Open(url, "target", maxConns)
	if err != nil {
		return nil, err
	}
	return &Target{url: url, pool: pool, tables: map[string]cachedTable{}}, nil
}

// Close waits for the open transactions.
func (t *Target) Close() { t.pool.Close() }

// Atomic is true.
func (t *Target) Atomic() bool { return true }

// wrapErr adds the target to an error.
func (t *Target) wrapErr(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("target %s: %w", t.url, err)
}

// wrapLedgerErr wraps the error of a statement on the ledger, and adds the remedy if the ledger is missing.
func (t *Target) wrapLedgerErr(err error) error {
	if code := pgdb.Code(err); code == undefinedTable || code == undefinedSchema {
		err = fmt.Errorf("the schema tidings_target is not installed; run \"tidings apply\": %w", err)
	}
	return t.wrapErr(err)
}

// Checkpoint returns a subscriber's last committed checkpoint.
func (t *Target) Checkpoint(ctx context.Context, subscriber string) (target.Checkpoint, error) {
	var (
		c      target.Checkpoint
		format int
	)
	err := t.pool.QueryRow(ctx, `SELECT version, coalesce(step, 0), state
		FROM (SELECT coalesce(max(version), 0) AS version FROM tidings_target.format) f
		LEFT JOIN tidings_target.checkpoint ON subscriber = $1`, subscriber).Scan(&format, &c.Step, &c.State)
	if err != nil {
		return c, t.wrapLedgerErr(err)
	}
	return c, t.wrapErr(sqltarget.CheckFormat(format))
}

// LedgerEntries pages through a namespace in the order of its keys.
func (t *Target) LedgerEntries(ctx context.Context, subscriber, namespace, from string, limit int) ([]target.LedgerEntry, string, error) {
	prefix := sqltarget.NamespacePrefix(subscriber, namespace)
	var entries []target.LedgerEntry
	err := t.read(ctx, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, `SELECT id, value FROM tidings_target.note WHERE id >= $1 AND id < $2 ORDER BY id LIMIT $3`,
			[]byte(prefix.ID(from)), []byte(prefix.End()), limit+1)
		entries, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (target.LedgerEntry, error) {
			var id, value []byte
			if err := row.Scan(&id, &value); err != nil {
				return target.LedgerEntry{}, err
			}
			return target.LedgerEntry{Namespace: namespace, Key: string(id[len(prefix):]), Value: value}, nil
		})
		return err
	})
	entries, next := sqltarget.Page(entries, limit)
	return entries, next, t.wrapLedgerErr(err)
}

// Keys pages through a table in the order of its key.
func (t *Target) Keys(ctx context.Context, table target.Table, from string, limit int) (keys []wire.Key, next string, err error) {
	err = t.read(ctx, func(tx pgx.Tx) error {
		found, err := t.describeAll(ctx, tx, []string{table.Name})
		if err != nil {
			return err
		}
		keys, err = readKeys(ctx, tx, found[0], table.Key, from, limit)
		return err
	})
	return keys, sqltarget.NextKey(keys, limit), t.wrapErr(err)
}

func readKeys(ctx context.Context, tx pgx.Tx, table *sqltarget.Table, key []string, from string, limit int) ([]wire.Key, error) {
	columns, last, err := table.StartKeyPage(key, from)
	if err != nil {
		return nil, err
	}
	list := joinColumns(columns, ", ", func(_ int, c *sqltarget.Column) string { return quote(c.Name) })
	where := "(" + list + ") IS NOT NULL"
	var params [][]byte
	if last != nil {
		for _, part := range last {
			params = append(params, []byte(part))
		}
		where += fmt.Sprintf(" AND (%s) > (%s)", list,
			joinColumns(columns, ", ", func(i int, c *sqltarget.Column) string { return cast(fmt.Sprintf("$%d::text", i+1), c) }))
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %[1]s LIMIT %[4]d", list, table.Name, where, limit)
	result := tx.Conn().PgConn().ExecParams(ctx, query, params, nil, nil, nil).Read()
	keys := make([]wire.Key, len(result.Rows))
	for i, row := range result.Rows {
		keys[i] = keyOf(columns, row)
	}
	return keys, result.Err
}

func keyOf(columns []*sqltarget.Column, texts [][]byte) wire.Key {
	key := make(wire.Key, len(columns))
	for i, c := range columns {
		key[i] = string(pgdb.ToWire(c.Kind, texts[i]))
	}
	return key
}

// read runs queries under the settings of a writing transaction.
func (t *Target) read(ctx context.Context, queries func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, t.pool, pgx.TxOptions{BeginQuery: pgdb.BeginRead + settings}, queries)
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// joinColumns joins a piece of SQL for every column.
func joinColumns(columns []*sqltarget.Column, separator string, piece func(int, *sqltarget.Column) string) string {
	pieces := make([]string, len(columns))
	for i, c := range columns {
		pieces[i] = piece(i, c)
	}
	return strings.Join(pieces, separator)
}
