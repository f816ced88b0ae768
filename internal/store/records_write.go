package store

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
)

// RecordState is what Transform needs to know of a row of the record table.
type RecordState struct {
	Scope   wire.Scope
	Digest  []byte // nil in a tombstone
	Address RowAddress
}

// RecordStates returns, for each key, its rows in every scope.
func (t *BatchTx) RecordStates(ctx context.Context, entity int32, keys []string) ([][]RecordState, error) {
	return recordStates(ctx, t.tx, entity, keys)
}

// States is RecordStates outside a batch. It also returns the keys that have a problem.
func (h Records) States(ctx context.Context, entity int32, keys []string) (states [][]RecordState, problems map[string]bool, err error) {
	problems = map[string]bool{}
	err = pgx.BeginTxFunc(ctx, h.pool, snapshotTx, func(tx pgx.Tx) error {
		states, err = recordStates(ctx, tx, entity, keys)
		if err != nil {
			return err
		}
		var key string
		rows, _ := tx.Query(ctx, `SELECT key FROM tidings_store.problem WHERE entity = $1 AND key = ANY ($2)`, entity, keys)
		_, err = pgx.ForEachRow(rows, []any{&key}, func() error {
			problems[key] = true
			return nil
		})
		return err
	})
	return states, problems, h.wrap(err)
}

// recordStatesQuery asks for a range of one key, in an order that only the primary key gives. For an entity that the
// statistics lack, the planner would otherwise take the index by scope, and read the whole entity for each key.
const recordStatesQuery = `
	SELECT k.n, r.scope, r.digest, r.ctid FROM unnest($2::text[]) WITH ORDINALITY k (key, n)
	CROSS JOIN LATERAL (
		SELECT scope, digest, ctid FROM tidings_store.record WHERE entity = $1 AND key BETWEEN k.key AND k.key ORDER BY key, scope) r`

func recordStates(ctx context.Context, tx pgx.Tx, entity int32, keys []string) ([][]RecordState, error) {
	rows, _ := tx.Query(ctx, recordStatesQuery, entity, keys)
	states := make([][]RecordState, len(keys))
	var (
		n     int64
		scope string
		row   RecordState
	)
	_, err := pgx.ForEachRow(rows, []any{&n, &scope, &row.Digest, &row.Address.tid}, func() error {
		row.Scope = decodeScope(scope)
		states[n-1] = append(states[n-1], row)
		return nil
	})
	return states, err
}

// writeRecords updates by row address and inserts by COPY, which together cost half of an upsert.
func (t *BatchTx) writeRecords(ctx context.Context, records []Record) error {
	var fresh, changed []*Record
	for i := range records {
		if r := &records[i]; r.Replaces.tid.Valid {
			changed = append(changed, r)
		} else {
			fresh = append(fresh, r)
		}
	}
	for part := range slices.Chunk(changed, pgdb.StatementRows) {
		if err := t.updateRecords(ctx, part); err != nil {
			return err
		}
	}
	columns := []string{"version", "entity", "type", "key", "scope", "op", "shape", "digest", "ref", "data", "turn", "expires"}
	return copyRows(ctx, t.tx, "record", columns, fresh, func(r *Record) []any {
		return []any{
			r.Version, r.Entity, r.Type, r.Key, encodeScope(r.Scope), string(r.Op), r.Schema, r.Digest, r.Ref, r.Data,
			nullIfZero(int64(r.Sequence)), nullIfZero(r.Expires),
		}
	})
}

func (t *BatchTx) updateRecords(ctx context.Context, records []*Record) error {
	var scratch []byte
	// The arrays are encoded by hand in PostgreSQL's binary format, which saves an allocation for each value.
	texts := func(text func(*Record) string) []byte {
		return pgdb.Array(pgtype.TextOID, records, func(r *Record) (string, bool) { return text(r), true })
	}
	_, err := t.tx.Conn().PgConn().ExecParams(ctx, `
		UPDATE tidings_store.record r SET version = $1, earlier = r.version || r.earlier[:8],
			type = n.type, op = n.op, shape = n.shape, ref = n.ref, digest = n.digest, data = n.data
		FROM (SELECT unnest($2::tid[]) AS address, unnest($3::int[]) AS type, unnest($4::text[]) AS op, unnest($5::text[]) AS shape,
		             unnest($6::text[]) AS ref, unnest($7::bytea[]) AS digest, unnest($8::bytea[]) AS data) n
		WHERE r.ctid = n.address`, [][]byte{
		binary.BigEndian.AppendUint64(nil, uint64(t.Head.Batch+1)),
		pgdb.Array(pgtype.TIDOID, records, func(r *Record) ([]byte, bool) {
			scratch = binary.BigEndian.AppendUint32(scratch[:0], r.Replaces.tid.BlockNumber)
			scratch = binary.BigEndian.AppendUint16(scratch, r.Replaces.tid.OffsetNumber)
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
