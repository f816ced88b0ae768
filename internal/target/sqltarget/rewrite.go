package sqltarget

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
)

// Rewrite records tidings' own alterations of a table, which may move its rows to other storage without losing any.
// It is in the ledger and belongs to no subscriber.
type Rewrite struct {
	Original []string `json:"original"`        // the storage that the table's stamp goes on showing
	Before   []string `json:"before"`          // the real storage before the last alteration
	After    []string `json:"after,omitempty"` // and after it; empty while it runs, or if its process died
	Changes  int      `json:"changes"`         // the changes of the catalog that the alterations made
}

// Storage returns what a stamp shows for a table's real storage.
func (r Rewrite) Storage(actual []string) []string {
	if slices.Equal(actual, r.Before) || slices.Equal(actual, r.After) {
		return r.Original
	}
	return actual
}

// Next returns the record of an alteration that starts on this real storage.
func (r Rewrite) Next(actual []string) Rewrite {
	return Rewrite{Original: r.Storage(actual), Before: actual, Changes: r.Changes}
}

var rewrites = NamespacePrefix("", "rewrites")

// ReadRewrites returns the records by table. A target without a ledger has none.
func ReadRewrites(ctx context.Context, conn *sql.Conn, d Dialect) (map[string]Rewrite, error) {
	var (
		id, value []byte
		damaged   error
	)
	found := map[string]Rewrite{}
	bounds := []any{[]byte(rewrites), []byte(rewrites.End())}
	const text = "SELECT id, value FROM tidings_note WHERE id >= ? AND id < ?"
	query := func() error {
		return sqlrows.ForEach(ctx, conn, text, bounds, []any{&id, &value}, func() {
			var r Rewrite
			damaged = errors.Join(damaged, json.Unmarshal(value, &r))
			found[string(id[len(rewrites):])] = r
		})
	}
	if query() == nil {
		return found, damaged
	}
	if _, err := d.Table(ctx, conn, "tidings_note"); errors.Is(err, target.ErrNoTable) {
		return found, nil
	}
	err := query() // another process may have made the ledger in between
	return found, errors.Join(err, damaged)
}

// SaveRewrite replaces a table's record.
func SaveRewrite(ctx context.Context, conn *sql.Conn, table string, r Rewrite) error {
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	_, err = conn.ExecContext(ctx, "REPLACE INTO tidings_note (id, value) VALUES (?, ?)", []byte(rewrites.ID(table)), value)
	return err
}

// WithOwnConn lends a connection that is closed afterwards. That ends its transaction, its locks and its settings.
func (db *DB) WithOwnConn(ctx context.Context, use func(*sql.Conn) error) error {
	return db.withConn(ctx, func(conn *sql.Conn) error {
		defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }()
		return use(conn)
	})
}

// ExecAll runs statements in order.
func ExecAll(ctx context.Context, conn *sql.Conn, statements []string) error {
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
