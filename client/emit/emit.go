// Package emit sends an application's events inside its own transaction, so that an event exists
// only if that commits. The database role needs EXECUTE on tidings.emit, or on tidings_emit in MySQL.
package emit

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// Event is one event to emit.
type Event[T any] struct {
	Entity string     // defined with "events: true"
	Scope  wire.Scope // use wire.NewScope for levels that come from data

	// Data must marshal to a JSON object of at most wire.MaxEventBytes. JSON text goes in as a
	// jsontext.Value or a json.RawMessage.
	Data T

	DeliverAt time.Time // zero: now
	MergeKey  string    // events with one key and scope inside the entity's window become one digest
}

// PgxTx is a pgx.Tx, or a connection or pool for an event outside any transaction.
type PgxTx interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// SQLTx is a *sql.Tx, or a connection or pool for an event outside any transaction.
type SQLTx interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

const postgres = `SELECT tidings.emit($1::text, $2::text, $3::text, ($4::text || 'Z')::timestamptz, $5::text)::text`

// Pgx emits an event in PostgreSQL and returns its id, which consumers see as its key.
// If the server refuses the event, the transaction is aborted.
func Pgx[T any](ctx context.Context, tx PgxTx, e Event[T]) (id string, err error) {
	return e.send(func(args ...any) pgx.Row { return tx.QueryRow(ctx, postgres, args...) })
}

// Postgres is Pgx for any database/sql driver.
func Postgres[T any](ctx context.Context, tx SQLTx, e Event[T]) (id string, err error) {
	return e.send(func(args ...any) pgx.Row { return tx.QueryRowContext(ctx, postgres, args...) })
}

// MySQL emits an event in MySQL or MariaDB and returns its id, which consumers see as its key.
// The connection's current database must be the hub's source.
func MySQL[T any](ctx context.Context, tx SQLTx, e Event[T]) (id string, err error) {
	return e.send(func(args ...any) pgx.Row {
		return tx.QueryRowContext(ctx, "SELECT tidings_emit(?, ?, ?, ?, ?)", args...)
	})
}

// send passes the time as text in UTC, which no driver or session moves into another zone.
func (e Event[T]) send(call func(args ...any) pgx.Row) (id string, err error) {
	data, err := json.Marshal(e.Data)
	if err != nil {
		return "", fmt.Errorf("emitting an event of %s: %w", e.Entity, err)
	}
	deliverAt := sql.NullString{String: e.DeliverAt.UTC().Format("2006-01-02 15:04:05.000000"), Valid: !e.DeliverAt.IsZero()}
	mergeKey := sql.NullString{String: e.MergeKey, Valid: e.MergeKey != ""}
	err = call(e.Entity, string(e.Scope), string(data), deliverAt, mergeKey).Scan(&id)
	if err != nil {
		return "", fmt.Errorf("emitting an event of %s: %w", e.Entity, err)
	}
	return id, nil
}
