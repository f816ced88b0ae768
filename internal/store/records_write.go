package store

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidings/tidings/internal/db/pgdb"
)

// writeRecords updates by row address and inserts by COPY, which together cost half of an upsert.
func (t *BatchTx) writeRecords(ctx context.Context, records []Record) error {
	shapes, err := t.handle.layoutsFor(ctx, t.tx, records)
	if err != nil {
		return err
	}
	var fresh, changed []*Record
	for i := range records {
		if r := &records[i]; r.Replaces.tid.Valid {
			changed = append(changed, r)
		} else {
			fresh = append(fresh, r)
		}
	}
	for part := range slices.Chunk(changed, pgdb.StatementRows) {
		if err := t.updateRecords(ctx, part, shapes); err != nil {
			return err
		}
	}
	return t.insertRecords(ctx, fresh, shapes)
}

func (t *BatchTx) updateRecords(ctx context.Context, records []*Record, shapes layouts) error {
	var scratch []byte
	data := column(records, func(r *Record) []byte {
		if r.Data == nil {
			return nil
		}
		scratch = shapes.appendData(scratch[:0], r)
		return slices.Clone(scratch)
	})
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
		pgdb.Array(pgtype.ByteaOID, data, func(d []byte) ([]byte, bool) { return d, d != nil }),
	}, nil, pgdb.AllBinary, nil).Close()
	return err
}
