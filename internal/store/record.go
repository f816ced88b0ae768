package store

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
)

// Record is the last published state of one record in one scope.
type Record struct {
	Entity   int32
	Key      string // as wire.Key.String spells it
	Scope    wire.Scope
	Version  int64
	Op       wire.Op
	Type     int
	Schema   string
	Digest   []byte // nil in a tombstone and in an event
	Data     []byte
	Ref      string // in place of data that is too large for a message
	RefBytes int
	Turn     wire.Turn // of an event
	Expires  time.Time // likewise

	Old []byte // for the entry alone; it is not kept
	Row Row    // the row that it replaces, if any
}

// Row locates a row of the record table until its transaction ends.
type Row struct{ tid pgtype.TID }

// Held is what Transform needs to know of a row of the record table.
type Held struct {
	Scope  wire.Scope
	Digest []byte // nil in a tombstone
	Row    Row
}

// Held returns, for each key, its rows in every scope.
func (l *BatchTx) Held(ctx context.Context, entity int32, keys []string) ([][]Held, error) {
	rows, _ := l.tx.Query(ctx, `
		SELECT k.n, r.scope, r.digest, r.ctid FROM unnest($2::text[]) WITH ORDINALITY k (key, n)
		CROSS JOIN LATERAL (SELECT scope, digest, ctid FROM tidings_store.record WHERE entity = $1 AND key = k.key ORDER BY scope) r`,
		entity, keys)
	held := make([][]Held, len(keys))
	var (
		n     int64
		scope string
		row   Held
	)
	_, err := pgx.ForEachRow(rows, []any{&n, &scope, &row.Digest, &row.Row.tid}, func() error {
		row.Scope = loaded(scope)
		held[n-1] = append(held[n-1], row)
		return nil
	})
	return held, err
}

// writeRecords updates by row address and inserts by COPY, which together cost half of an upsert.
func (l *BatchTx) writeRecords(ctx context.Context, records []Record) error {
	var fresh, changed []*Record
	for i := range records {
		if r := &records[i]; r.Row.tid.Valid {
			changed = append(changed, r)
		} else {
			fresh = append(fresh, r)
		}
	}
	for part := range slices.Chunk(changed, pgdb.StatementRows) {
		if err := l.updateRecords(ctx, part); err != nil {
			return err
		}
	}
	columns := []string{"version", "entity", "type", "key", "scope", "op", "shape", "digest", "ref", "data", "turn", "expires"}
	return copyRows(ctx, l.tx, "record", columns, fresh, func(r *Record) []any {
		return []any{
			r.Version, r.Entity, r.Type, r.Key, stored(r.Scope), string(r.Op), r.Schema, r.Digest, r.Ref, r.Data,
			nullIfZero(int64(r.Turn)), nullIfZero(r.Expires),
		}
	})
}

func (l *BatchTx) updateRecords(ctx context.Context, records []*Record) error {
	var scratch []byte
	texts := func(text func(*Record) string) []byte {
		return pgdb.Array(pgtype.TextOID, records, func(r *Record) (string, bool) { return text(r), true })
	}
	_, err := l.tx.Conn().PgConn().ExecParams(ctx, `
		UPDATE tidings_store.record r SET version = $1, earlier = r.version || r.earlier[:8],
			type = n.type, op = n.op, shape = n.shape, ref = n.ref, digest = n.digest, data = n.data
		FROM (SELECT unnest($2::tid[]) AS address, unnest($3::int[]) AS type, unnest($4::text[]) AS op, unnest($5::text[]) AS shape,
		             unnest($6::text[]) AS ref, unnest($7::bytea[]) AS digest, unnest($8::bytea[]) AS data) n
		WHERE r.ctid = n.address`, [][]byte{
		binary.BigEndian.AppendUint64(nil, uint64(l.Head.Batch+1)),
		pgdb.Array(pgtype.TIDOID, records, func(r *Record) ([]byte, bool) {
			scratch = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(scratch[:0], r.Row.tid.BlockNumber), r.Row.tid.OffsetNumber)
			return scratch, true
		}),
		pgdb.Array(pgtype.Int4OID, records, func(r *Record) ([]byte, bool) {
			scratch = binary.BigEndian.AppendUint32(scratch[:0], uint32(r.Type))
			return scratch, true
		}),
		texts(func(r *Record) string { return string(r.Op) }),
		texts(func(r *Record) string { return r.Schema }),
		texts(func(r *Record) string { return r.Ref }),
		pgdb.Array(pgtype.ByteaOID, records, func(r *Record) ([]byte, bool) { return r.Digest, r.Digest != nil }),
		pgdb.Array(pgtype.ByteaOID, records, func(r *Record) ([]byte, bool) { return r.Data, r.Data != nil }),
	}, nil, pgdb.AllBinary, nil).Close()
	return err
}

func copyRows[T any](ctx context.Context, tx pgx.Tx, table string, columns []string, items []T, row func(T) []any) error {
	if len(items) == 0 {
		return nil
	}
	_, err := tx.CopyFrom(ctx, pgx.Identifier{"tidings_store", table}, columns,
		pgx.CopyFromSlice(len(items), func(i int) ([]any, error) { return row(items[i]), nil }))
	return err
}

// Keys returns the next keys, in order, of an entity's published records and problems.
func (s Records) Keys(ctx context.Context, entity int32, after string, limit int) ([]string, error) {
	var keys []string
	err := pgx.BeginTxFunc(ctx, s.pool, reading, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, `
			(SELECT DISTINCT key FROM tidings_store.record WHERE entity = $1 AND key > $2 AND digest IS NOT NULL ORDER BY key LIMIT $3)
			UNION (SELECT key FROM tidings_store.problem WHERE entity = $1 AND key > $2 ORDER BY key LIMIT $3)
			ORDER BY key LIMIT $3`, entity, after, limit)
		keys, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return keys, s.failed(err)
}

// Publication is one record's place in one scope, for a trace.
type Publication struct {
	Scope    wire.Scope
	Op       wire.Op
	Versions []int64 // the latest, newest first
}

// Publications returns where a record is and has been.
func (s Records) Publications(ctx context.Context, entity int32, key wire.Key) ([]Publication, error) {
	found, err := list[Publication](ctx, s.pool, `
		SELECT rtrim(scope, '/'), op, version || earlier FROM tidings_store.record
		WHERE entity = $1 AND key = $2 ORDER BY version DESC, scope`, entity, key.String())
	return found, s.failed(err)
}
