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
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/schema"
)

// DB is a target that is reached through database/sql. Its bookkeeping is in the tables
// tidings_checkpoint and tidings_note.
type DB struct {
	url     config.URL
	pool    *sql.DB
	dialect Dialect
}

var _ target.Target = (*DB)(nil)

// NewDB takes over the pool. The URL is only for errors.
func NewDB(url config.URL, pool *sql.DB, dialect Dialect) *DB { return &DB{url, pool, dialect} }

// Close closes the pool.
func (db *DB) Close() { _ = db.pool.Close() }

// Atomic is true.
func (db *DB) Atomic() bool { return true }

func (db *DB) named(err error) error {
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
	return conn, db.named(err)
}

func (db *DB) with(ctx context.Context, use func(*sql.Conn) error) error {
	conn, err := db.connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return db.named(use(conn))
}

// Describe returns one of the user's tables.
func (db *DB) Describe(ctx context.Context, name string) (table target.Table, err error) {
	err = db.with(ctx, func(conn *sql.Conn) error {
		found, err := db.dialect.Table(ctx, conn, name)
		if err == nil {
			table = found.Contract()
		}
		return err
	})
	return table, err
}

var errNotInstalled = errors.New(`the table tidings_checkpoint is not installed; run "tidings apply"`)

// checkpoint reads the format as well, and refuses any but its own.
func (db *DB) checkpoint(ctx context.Context, conn *sql.Conn, subscriber string) (found target.Checkpoint, err error) {
	var (
		name   string
		row    target.Checkpoint
		format int
	)
	query := func() error {
		return Query(ctx, conn, "SELECT subscriber, step, state FROM tidings_checkpoint WHERE subscriber IN ('', ?)",
			[]any{subscriber}, []any{&name, &row.Step, &row.State}, func() {
				if name == "" {
					format = int(row.Step)
				} else {
					found = row
				}
			})
	}
	if err := query(); err != nil {
		_, why := db.dialect.Table(ctx, conn, "tidings_checkpoint")
		if errors.Is(why, target.ErrNoTable) {
			return found, errNotInstalled
		}
		if why != nil {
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
	err = db.with(ctx, func(conn *sql.Conn) error {
		found, err = db.checkpoint(ctx, conn, subscriber)
		return err
	})
	return found, err
}

// Plan returns the statements that Install would run.
func (db *DB) Plan(ctx context.Context, create []target.Table) (statements []string, err error) {
	err = db.with(ctx, func(conn *sql.Conn) error {
		if _, err := db.checkpoint(ctx, conn, ""); errors.Is(err, errNotInstalled) {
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
			return db.named(fmt.Errorf("creating tables (an administrator can run the script of \"tidings plan\" instead): %w", err))
		}
	}
	return nil
}

// Notes pages through a book in the order of its keys.
func (db *DB) Notes(ctx context.Context, subscriber, book, from string, limit int) (notes []target.Note, next string, err error) {
	shelf := ShelfOf(subscriber, book)
	err = db.with(ctx, func(conn *sql.Conn) error {
		var id, value []byte
		err := Query(ctx, conn, "SELECT id, value FROM tidings_note WHERE id >= ? AND id < ? ORDER BY id LIMIT ?",
			[]any{[]byte(shelf.ID(from)), []byte(shelf.End()), limit + 1}, []any{&id, &value}, func() {
				notes = append(notes, target.Note{Book: book, Key: string(id[len(shelf):]), Value: present(value)})
			})
		notes, next = Page(notes, limit)
		for i, note := range notes {
			if len(note.Value) == partBytes && err == nil {
				notes[i].Value, err = whole(ctx, conn, subscriber, shelf.ID(note.Key))
			}
		}
		return err
	})
	return slices.DeleteFunc(notes, func(note target.Note) bool { return note.Value == nil }), next, err
}

// present keeps an empty note apart from an absent one, as a driver may not.
func present(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}

// Keys pages through a table in the order of its key.
func (db *DB) Keys(ctx context.Context, table target.Table, from string, limit int) (keys []wire.Key, next string, err error) {
	err = db.with(ctx, func(conn *sql.Conn) error {
		found, err := db.dialect.Table(ctx, conn, table.Name)
		if err != nil {
			return err
		}
		key, last, err := found.Resume(table.Key, from)
		if err != nil {
			return err
		}
		where, args := db.after(key, last)
		rows, err := read(ctx, conn, db.dialect, found, key,
			fmt.Sprintf("%s ORDER BY %s LIMIT %d", where, Join(key, ", ", db.dialect.Order), limit), args)
		for _, row := range rows {
			keys = append(keys, keyOf(row))
		}
		return err
	})
	return keys, NextKey(keys, limit), err
}

// after spells out the comparison of rows, for which MySQL would use no index.
func (db *DB) after(key []*Column, last wire.Key) (where string, args []any) {
	d := db.dialect
	where = Join(key, " AND ", func(c *Column) string { return d.Syntax().Quote(c.Name) + " IS NOT NULL" })
	if last == nil {
		return where, nil
	}
	for i, c := range key {
		where += fmt.Sprintf(" AND %s >= %s AND (%[1]s > %[2]s OR TRUE", d.Order(c), d.Mark(c))
		args = append(args, slices.Repeat([]any{d.Bind(c, last[i])}, 2)...)
	}
	return strings.TrimSuffix(where, " OR TRUE") + strings.Repeat(")", len(key)), args
}
