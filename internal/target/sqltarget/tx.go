package sqltarget

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
)

// ErrEnded is returned by a transaction that has committed, rolled back or failed.
var ErrEnded = errors.New("the transaction has ended")

// tx is a transaction of a DB. It locks its subscriber's checkpoint row from start to end.
type tx struct {
	db         *DB
	conn       *sql.Conn // nil once ended
	subscriber string
}

// Begin waits for a transaction that follows the same step, and is stale if that one commits.
func (db *DB) Begin(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	conn, err := db.connect(ctx)
	if err != nil {
		return nil, err
	}
	x := &tx{db: db, conn: conn, subscriber: subscriber}
	if err := x.do(ctx, func() error { return x.claim(ctx, step) }); err != nil {
		return nil, err
	}
	return x, nil
}

// claim starts the transaction and advances the checkpoint's step, which locks its row.
func (x *tx) claim(ctx context.Context, step int64) error {
	syntax := x.db.dialect.Syntax()
	for _, statement := range syntax.Begin {
		if err := x.Exec(ctx, statement); err != nil {
			return err
		}
	}
	if _, err := x.db.checkpoint(ctx, x.conn, x.subscriber); err != nil {
		return err
	}
	claim := "UPDATE tidings_checkpoint SET step = step + 1 WHERE subscriber = ? AND step = ?"
	if step == 0 {
		claim = "INSERT INTO tidings_checkpoint (subscriber, step) VALUES (?, ? + 1) " + syntax.OnCheckpointConflict
	}
	result, err := x.conn.ExecContext(ctx, claim, x.subscriber, step)
	if err != nil {
		return err
	}
	claimed, err := result.RowsAffected()
	if err != nil {
		return err
	}
	if claimed == 0 {
		return target.ErrStale
	}
	return nil
}

// do runs work, and ends the transaction on any error. The database may have ended it already, as MySQL does on a
// deadlock, and would then commit each further statement by itself.
func (x *tx) do(ctx context.Context, work func() error) error {
	if x.conn == nil {
		return ErrEnded
	}
	err := work()
	if err != nil {
		x.Rollback(ctx)
	}
	return x.db.wrapErr(err)
}

func (x *tx) LedgerEntries(ctx context.Context, namespace string, keys []string) ([][]byte, error) {
	prefix := NamespacePrefix(x.subscriber, namespace)
	values := make([][]byte, 0, len(keys))
	err := x.do(ctx, func() error {
		for keys := range Chunks(keys, x.db.dialect.Syntax().Chunk, func(key string) int { return len(key) }) {
			ids := make([]string, len(keys))
			found := make(map[string][]byte, len(keys))
			for i, key := range keys {
				ids[i] = prefix.ID(key)
			}
			var id, value []byte
			query, args := x.db.dialect.EntryQuery(ids)
			err := sqlrows.ForEach(ctx, x.conn, query, args, []any{&id, &value}, func() { found[string(id[len(prefix):])] = nonNil(value) })
			if err != nil {
				return err
			}
			for _, key := range keys {
				value := found[key]
				if len(value) == partBytes {
					value, err = readParts(ctx, x.conn, x.subscriber, prefix.ID(key))
					if err != nil {
						return err
					}
				}
				values = append(values, value)
			}
		}
		return nil
	})
	return values, err
}

func (x *tx) Write(ctx context.Context, writes []target.Write) (refusals []target.Refusal, err error) {
	err = x.do(ctx, func() error {
		refusals, err = Write(ctx, x, writes)
		return err
	})
	return refusals, err
}

func (x *tx) Compare(ctx context.Context, w target.Write) (found []target.Comparison, err error) {
	err = x.do(ctx, func() error {
		found, err = Compare(ctx, x, w)
		return err
	})
	return found, err
}

func (x *tx) Commit(ctx context.Context, entries []target.LedgerEntry, state []byte) error {
	return x.do(ctx, func() error {
		rows, err := x.splitLongEntries(ctx, LedgerRows(x.subscriber, entries))
		if err != nil {
			return err
		}
		for entries := range Chunks(rows, x.db.dialect.Syntax().Chunk, func(n LedgerRow) int { return len(n.ID) + len(n.Value) }) {
			if err := x.save(ctx, entries); err != nil {
				return fmt.Errorf("saving notes: %w", err)
			}
		}
		const saveState = "UPDATE tidings_checkpoint SET state = ? WHERE subscriber = ?"
		if _, err := x.conn.ExecContext(ctx, saveState, state, x.subscriber); err != nil {
			return err
		}
		if err := x.Exec(ctx, "COMMIT"); err != nil {
			return err
		}
		x.release()
		return nil
	})
}

func (x *tx) save(ctx context.Context, entries []LedgerRow) error {
	var gone, kept []any
	for _, entry := range entries {
		if entry.Value == nil {
			gone = append(gone, []byte(entry.ID))
		} else {
			kept = append(kept, []byte(entry.ID), entry.Value)
		}
	}
	if len(gone) > 0 {
		statement := "DELETE FROM tidings_note WHERE id IN (" + Repeat("?", ",", len(gone)) + ")"
		if _, err := x.conn.ExecContext(ctx, statement, gone...); err != nil {
			return err
		}
	}
	if len(kept) == 0 {
		return nil
	}
	statement := "INSERT INTO tidings_note (id, value) VALUES " + Repeat("(?,?)", ",", len(kept)/2) +
		" " + x.db.dialect.Syntax().OnNoteConflict
	_, err := x.conn.ExecContext(ctx, statement, kept...)
	return err
}

// Rollback outlives a cancelled context, and closes a connection that may still be in the transaction.
func (x *tx) Rollback(ctx context.Context) {
	if x.conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := x.Exec(ctx, "ROLLBACK"); err != nil {
		_ = x.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	x.release()
}

func (x *tx) release() {
	_ = x.conn.Close()
	x.conn = nil
}

func (x *tx) Exec(ctx context.Context, statement string) error {
	_, err := x.conn.ExecContext(ctx, statement)
	return err
}

func (x *tx) Tables(ctx context.Context, names []string) (tables []*Table, err error) {
	tables = make([]*Table, len(names))
	for i, name := range names {
		tables[i], err = x.db.dialect.Table(ctx, x.conn, name)
		if err != nil {
			return nil, err
		}
	}
	return tables, nil
}

func (x *tx) Attempt(ctx context.Context, rowSets []RowSet) error {
	return x.try(ctx, rowSets[0].Shape, func() error { return x.db.dialect.Change(ctx, x.conn, rowSets) })
}

func (x *tx) AttemptCycle(ctx context.Context, rowSets []RowSet) error {
	return x.try(ctx, rowSets[0].Shape, func() error { return x.db.dialect.ChangeCycle(ctx, x.conn, rowSets) })
}

// try runs write under a savepoint. The shape serves only to name the column of a rejected row.
func (x *tx) try(ctx context.Context, s *Shape, write func() error) error {
	if err := x.Exec(ctx, "SAVEPOINT tidings_try"); err != nil {
		return err
	}
	refusal := x.classify(write(), s)
	if refusal != nil {
		if _, refused := errors.AsType[*RowError](refusal); !refused {
			return refusal
		}
		if err := x.Exec(ctx, "ROLLBACK TO SAVEPOINT tidings_try"); err != nil {
			return fmt.Errorf("a refused row ended the transaction; "+
				"if a SQLite trigger says RAISE(ROLLBACK), make that RAISE(ABORT): %w", err)
		}
	}
	if err := x.Exec(ctx, "RELEASE SAVEPOINT tidings_try"); err != nil {
		return err
	}
	return refusal
}

// classify returns a *RowError if a row caused the error, and otherwise the error itself.
func (x *tx) classify(err error, s *Shape) error {
	if rowErr := x.db.dialect.RowError(err, s); rowErr != nil {
		return rowErr
	}
	return err
}

func (x *tx) Match(ctx context.Context, s RowSet) ([]target.Comparison, error) {
	stored, err := Lookup(ctx, x.conn, x.db.dialect, s, len(s.Columns), "")
	if err != nil {
		return nil, x.classify(err, s.Shape)
	}
	found := make([]target.Comparison, len(stored))
	for r, row := range stored {
		if row == nil {
			continue
		}
		found[r].Key = KeyOf(row[:s.KeyLen])
		for i := s.KeyLen; i < len(row); i++ {
			if !s.Columns[i].same(row[i], s.Rows[r][i]) {
				found[r].Differs = append(found[r].Differs, s.Columns[i].Name)
			}
		}
	}
	return found, nil
}
