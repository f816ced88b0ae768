package postgres

import (
	"context"
	"encoding/binary"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// settings apply to one transaction. Every statement finds its rows through an index, whatever the
// statistics say, a batch stays in memory, and a worker that vanishes does not keep its checkpoint
// locked for long.
const settings = `; SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SET LOCAL work_mem = '32MB'; ` +
	`SET LOCAL idle_in_transaction_session_timeout = '12s'`

const begin = pgdb.BeginWrite + settings + `; SELECT coalesce(max(version), 0) FROM tidings_target.format`

// limitLockWaits ends the claim, which itself may wait. From there on, a lock that is held for long fails the step with a reason.
const limitLockWaits = ` RETURNING set_config('lock_timeout', '5s', true)`

// tx locks its subscriber's checkpoint row, so nobody else changes that subscriber's entries.
type tx struct {
	target     *Target
	conn       *pgxpool.Conn // nil once ended
	subscriber string

	// seen has the ctid of each entry that was read, and nil for one that is absent. Commit updates
	// by ctid, which saves a second index lookup.
	seen map[string][]byte
}

// Begin waits for a transaction that follows the same step, and is stale if that one commits.
func (t *Target) Begin(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	conn, err := t.pool.Acquire(ctx)
	if err != nil {
		return nil, t.wrapErr(err)
	}
	x := &tx{target: t, conn: conn, subscriber: subscriber}
	if err := x.claim(ctx, step); err != nil {
		x.Rollback(ctx)
		return nil, t.wrapLedgerErr(err)
	}
	return x, nil
}

func (x *tx) claim(ctx context.Context, step int64) error {
	results, err := x.conn.Conn().PgConn().Exec(ctx, begin).ReadAll()
	if err != nil {
		return err
	}
	format, _ := strconv.Atoi(string(results[len(results)-1].Rows[0][0]))
	if err := sqltarget.CheckFormat(format); err != nil {
		return err
	}
	claim := `UPDATE tidings_target.checkpoint SET step = step + 1 WHERE subscriber = $1 AND step = $2`
	if step == 0 {
		claim = `INSERT INTO tidings_target.checkpoint (subscriber, step) VALUES ($1, $2::int8 + 1) ON CONFLICT DO NOTHING`
	}
	tag, err := x.conn.Exec(ctx, claim+limitLockWaits, x.subscriber, step)
	if err != nil {
		return err
	}
	if tag.RowsAffected() == 0 {
		return target.ErrStale
	}
	return nil
}

func (x *tx) LedgerEntries(ctx context.Context, namespace string, keys []string) ([][]byte, error) {
	if x.conn == nil {
		return nil, sqltarget.ErrEnded
	}
	if len(keys) == 0 {
		return nil, nil
	}
	prefix := sqltarget.NamespacePrefix(x.subscriber, namespace)
	if x.seen == nil {
		x.seen = make(map[string][]byte, len(keys))
	}
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i] = prefix.ID(key)
	}
	wanted := pgdb.Array(pgtype.ByteaOID, ids, func(id string) (string, bool) { return id, true })
	rows := x.conn.Conn().PgConn().ExecParams(ctx, `SELECT w.ordinal, n.value, n.ctid
		FROM unnest($1::bytea[]) WITH ORDINALITY w(id, ordinal),
		LATERAL (SELECT value, ctid FROM tidings_target.note WHERE id = w.id OFFSET 0) n`,
		[][]byte{wanted}, nil, pgdb.AllBinary, pgdb.AllBinary)
	values := make([][]byte, len(keys))
	ctids := make([][]byte, len(keys))
	for rows.NextRow() {
		row := rows.Values()
		i := binary.BigEndian.Uint64(row[0]) - 1
		value, ctid := row[1], row[2]
		// The driver reuses the row's memory. One allocation copies both columns.
		both := make([]byte, len(ctid)+len(value))
		copy(both, ctid)
		copy(both[len(ctid):], value)
		ctids[i] = both[:len(ctid)]
		values[i] = both[len(ctid):]
	}
	if _, err := rows.Close(); err != nil {
		return nil, x.target.wrapLedgerErr(err)
	}
	for i, id := range ids {
		x.seen[id] = ctids[i]
	}
	return values, nil
}

func (x *tx) Write(ctx context.Context, writes []target.Write) ([]target.Refusal, error) {
	if x.conn == nil {
		return nil, sqltarget.ErrEnded
	}
	session, err := x.writeSession(ctx, writes)
	if err != nil {
		return nil, x.target.wrapErr(err)
	}
	refusals, err := sqltarget.Write(ctx, session, writes)
	return refusals, x.target.wrapErr(err)
}

func (x *tx) Compare(ctx context.Context, w target.Write) ([]target.Comparison, error) {
	if x.conn == nil {
		return nil, sqltarget.ErrEnded
	}
	found, err := sqltarget.Compare(ctx, x, w)
	return found, x.target.wrapErr(err)
}

// Commit takes one round trip.
func (x *tx) Commit(ctx context.Context, entries []target.LedgerEntry, state []byte) error {
	if x.conn == nil {
		return sqltarget.ErrEnded
	}
	defer x.Rollback(ctx)
	var batch pgconn.Batch
	x.queueEntries(&batch, entries)
	batch.ExecParams(`UPDATE tidings_target.checkpoint SET state = $2 WHERE subscriber = $1`,
		[][]byte{[]byte(x.subscriber), state}, nil, pgdb.AllBinary, nil)
	batch.ExecParams("COMMIT", nil, nil, nil, nil)
	_, err := x.conn.Conn().PgConn().ExecBatch(ctx, &batch).ReadAll()
	return x.target.wrapLedgerErr(err)
}

func (x *tx) queueEntries(batch *pgconn.Batch, entries []target.LedgerEntry) {
	var gone, changed, added, unread []*sqltarget.LedgerRow
	entryRows := sqltarget.LedgerRows(x.subscriber, entries)
	ctids := make([][]byte, 0, len(entries)) // of the changed entries
	for i := range entryRows {
		entry := &entryRows[i]
		ctid, read := x.seen[entry.ID]
		switch {
		case entry.Value == nil:
			gone = append(gone, entry)
		case ctid != nil:
			changed = append(changed, entry)
			ctids = append(ctids, ctid)
		case read:
			added = append(added, entry)
		default:
			unread = append(unread, entry)
		}
	}
	ids := func(entries []*sqltarget.LedgerRow) []byte {
		return pgdb.Array(pgtype.ByteaOID, entries, func(n *sqltarget.LedgerRow) (string, bool) { return n.ID, true })
	}
	values := func(entries []*sqltarget.LedgerRow) []byte {
		return pgdb.Array(pgtype.ByteaOID, entries, func(n *sqltarget.LedgerRow) ([]byte, bool) { return n.Value, true })
	}
	queue := func(entries []*sqltarget.LedgerRow, statement string, params ...[]byte) {
		if len(entries) > 0 {
			batch.ExecParams(statement, params, nil, pgdb.AllBinary, nil)
		}
	}
	const insert = `INSERT INTO tidings_target.note SELECT unnest($1::bytea[]), unnest($2::bytea[])`
	queue(gone, `DELETE FROM tidings_target.note WHERE id = ANY ($1::bytea[])`, ids(gone))
	queue(changed, `UPDATE tidings_target.note n SET value = v.value
		FROM (SELECT unnest($1::tid[]) AS row_id, unnest($2::bytea[]) AS value) v WHERE n.ctid = v.row_id`,
		pgdb.Array(pgtype.TIDOID, ctids, func(ctid []byte) ([]byte, bool) { return ctid, true }), values(changed))
	queue(added, insert, ids(added), values(added))
	queue(unread, insert+` ON CONFLICT (id) DO UPDATE SET value = excluded.value`, ids(unread), values(unread))
}

// Rollback runs even if the context is cancelled, so that the connection can be reused. The pool closes one that is
// still in a transaction.
func (x *tx) Rollback(ctx context.Context) {
	if x.conn == nil {
		return
	}
	if x.conn.Conn().PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = x.Exec(ctx, "ROLLBACK")
	}
	x.conn.Release()
	x.conn = nil
}
