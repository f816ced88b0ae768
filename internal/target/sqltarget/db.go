package sqltarget

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/schema"
)

// DB is a target that is reached through database/sql. Its ledger is in the tables
// tidings_checkpoint and tidings_note.
type DB struct {
	url     config.URL
	pool    *sql.DB
	dialect Dialect
}

var _ target.Target = (*DB)(nil)

// NewDB takes over the pool. The URL is only for errors.
func NewDB(url config.URL, pool *sql.DB, dialect Dialect) *DB {
	return &DB{url: url, pool: pool, dialect: dialect}
}

// Close closes the pool.
func (db *DB) Close() { _ = db.pool.Close() }

// Atomic is true.
func (db *DB) Atomic() bool { return true }

func (db *DB) wrapErr(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("target %s: %w", db.url, err)
}

func (db *DB) connect(ctx context.Context) (*sql.Conn, error) {
	conn, err := db.pool.Conn(ctx)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w%s", err, db.dialect.Syntax().OpenRemedy)
	}
	return conn, db.wrapErr(err)
}

func (db *DB) withConn(ctx context.Context, use func(*sql.Conn) error) error {
	conn, err := db.connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return db.wrapErr(use(conn))
}

// Describe returns one of the user's tables.
func (db *DB) Describe(ctx context.Context, name string) (table target.Table, err error) {
	err = db.withConn(ctx, func(conn *sql.Conn) error {
		found, err := db.dialect.Table(ctx, conn, name)
		if err != nil {
			return err
		}
		table = found.Description()
		return nil
	})
	return table, err
}

// Stamps returns the stamps of those of the tables that exist.
func (db *DB) Stamps(ctx context.Context, tables []string) (stamps map[string]target.Stamp, err error) {
	err = db.withConn(ctx, func(conn *sql.Conn) error {
		stamps, err = db.dialect.Stamps(ctx, conn, tables)
		return err
	})
	return stamps, err
}

var errNotInstalled = errors.New(`the table tidings_checkpoint is not installed; run "tidings apply"`)

// checkpoint also checks the ledger's format, which is stored as the step of the subscriber with the empty name.
func (db *DB) checkpoint(ctx context.Context, conn *sql.Conn, subscriber string) (found target.Checkpoint, err error) {
	var (
		name   string
		row    target.Checkpoint
		format int
	)
	query := func() error {
		return sqlrows.ForEach(ctx, conn, "SELECT subscriber, step, state FROM tidings_checkpoint WHERE subscriber IN ('', ?)",
			[]any{subscriber}, []any{&name, &row.Step, &row.State}, func() {
				if name == "" {
					format = int(row.Step)
				} else {
					found = row
				}
			})
	}
	if err := query(); err != nil {
		_, describeErr := db.dialect.Table(ctx, conn, "tidings_checkpoint")
		if errors.Is(describeErr, target.ErrNoTable) {
			return found, errNotInstalled
		}
		if describeErr != nil {
			return found, err
		}
		// Another process may have made the table in between.
		if err := query(); err != nil {
			return found, err
		}
	}
	if format == 0 {
		return found, errNotInstalled
	}
	return found, CheckFormat(format)
}

// Checkpoint returns a subscriber's last committed checkpoint.
func (db *DB) Checkpoint(ctx context.Context, subscriber string) (found target.Checkpoint, err error) {
	err = db.withConn(ctx, func(conn *sql.Conn) error {
		found, err = db.checkpoint(ctx, conn, subscriber)
		return err
	})
	return found, err
}

// Plan returns the statements that Install would run.
func (db *DB) Plan(ctx context.Context, create []target.Table) (statements []string, err error) {
	err = db.withConn(ctx, func(conn *sql.Conn) error {
		_, err := db.checkpoint(ctx, conn, "")
		if errors.Is(err, errNotInstalled) {
			statements = schema.Target(db.dialect.Syntax().Engine)
		} else if err != nil {
			return err
		}
		for _, table := range create {
			_, err := db.dialect.Table(ctx, conn, table.Name)
			if errors.Is(err, target.ErrNoTable) {
				var statement string
				statement, err = db.dialect.Create(ctx, conn, table)
				statements = append(statements, statement)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return statements, err
}

// Install needs no lock, since every statement does nothing when another process was first.
func (db *DB) Install(ctx context.Context, create []target.Table) error {
	statements, err := db.Plan(ctx, create)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if _, err := db.pool.ExecContext(ctx, statement); err != nil {
			return db.wrapErr(fmt.Errorf("creating tables (an administrator can run the script of \"tidings plan\" instead): %w", err))
		}
	}
	return nil
}

// LedgerEntries pages through a namespace in the order of its keys.
func (db *DB) LedgerEntries(
	ctx context.Context, subscriber, namespace, from string, limit int,
) (entries []target.LedgerEntry, next string, err error) {
	prefix := NamespacePrefix(subscriber, namespace)
	err = db.withConn(ctx, func(conn *sql.Conn) error {
		var id, value []byte
		err := sqlrows.ForEach(ctx, conn, "SELECT id, value FROM tidings_note WHERE id >= ? AND id < ? ORDER BY id LIMIT ?",
			[]any{[]byte(prefix.ID(from)), []byte(prefix.End()), limit + 1}, []any{&id, &value}, func() {
				entries = append(entries, target.LedgerEntry{Namespace: namespace, Key: string(id[len(prefix):]), Value: nonNil(value)})
			})
		if err != nil {
			return err
		}
		entries, next = Page(entries, limit)
		for i, entry := range entries {
			if len(entry.Value) != partBytes {
				continue
			}
			entries[i].Value, err = readParts(ctx, conn, subscriber, prefix.ID(entry.Key))
			if err != nil {
				return err
			}
		}
		return nil
	})
	return slices.DeleteFunc(entries, func(entry target.LedgerEntry) bool { return entry.Value == nil }), next, err
}

// nonNil turns nil into an empty value. A driver may return nil for an empty entry, and nil means an absent one.
func nonNil(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}

// Keys pages through a table in the order of its key.
func (db *DB) Keys(ctx context.Context, table target.Table, from string, limit int) (keys []wire.Key, next string, err error) {
	err = db.withConn(ctx, func(conn *sql.Conn) error {
		found, err := db.dialect.Table(ctx, conn, table.Name)
		if err != nil {
			return err
		}
		key, last, err := found.StartKeyPage(table.Key, from)
		if err != nil {
			return err
		}
		where, args := db.whereAfter(key, last)
		rows, err := read(ctx, conn, db.dialect, found, key,
			fmt.Sprintf("%s ORDER BY %s LIMIT %d", where, Join(key, ", ", db.dialect.Order), limit), args)
		for _, row := range rows {
			keys = append(keys, KeyOf(row))
		}
		return err
	})
	return keys, NextKey(keys, limit), err
}

// whereAfter returns the condition for keys above last. It compares column by column, because MySQL
// uses no index for a row comparison such as (a, b) > (?, ?).
func (db *DB) whereAfter(key []*Column, last wire.Key) (where string, args []any) {
	d := db.dialect
	where = Join(key, " AND ", func(c *Column) string { return d.Syntax().Quote(c.Name) + " IS NOT NULL" })
	if last == nil {
		return where, nil
	}
	for i, c := range key {
		where += fmt.Sprintf(" AND %s >= %s AND (%[1]s > %[2]s OR TRUE", d.Order(c), d.Placeholder(c))
		args = append(args, slices.Repeat([]any{d.Bind(c, last[i])}, 2)...)
	}
	return strings.TrimSuffix(where, " OR TRUE") + strings.Repeat(")", len(key)), args
}
