package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"time"
)

// insertRecords encodes the rows by hand in COPY's binary format, which saves an allocation for each value.
func (t *BatchTx) insertRecords(ctx context.Context, records []*Record, shapes layouts) error {
	if len(records) == 0 {
		return nil
	}
	rows := &recordReader{records: records, shapes: shapes}
	rows.encoded.WriteString(copyHeader)
	_, err := t.tx.Conn().PgConn().CopyFrom(ctx, rows, `
		COPY tidings_store.record (version, entity, type, key, scope, op, shape, ref, digest, data, turn, expires)
		FROM STDIN (FORMAT binary)`)
	return err
}

const (
	copyHeader    = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" // signature, flags, and no extension
	copiedColumns = 12
)

// postgresEpoch is the time from which the binary format counts microseconds.
var postgresEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// recordReader encodes rows as they are read, so that the server inserts some while the next are encoded.
type recordReader struct {
	records []*Record
	shapes  layouts
	encoded bytes.Buffer
	data    []byte
}

func (rr *recordReader) Read(p []byte) (int, error) {
	for len(rr.records) > 0 && rr.encoded.Len() < len(p) {
		rr.encoded.Write(rr.appendRow(rr.encoded.AvailableBuffer(), rr.records[0]))
		rr.records = rr.records[1:]
	}
	return rr.encoded.Read(p)
}

func (rr *recordReader) appendRow(row []byte, r *Record) []byte {
	row = binary.BigEndian.AppendUint16(row, copiedColumns)
	row = appendInt8(row, r.Version, true)
	row = appendInt4(row, r.Entity)
	row = appendInt4(row, int32(r.Type))
	row = appendField(row, r.Key, true)
	row = appendField(row, encodeScope(r.Scope), true)
	row = appendField(row, string(r.Op), true)
	row = appendField(row, r.Schema, true)
	row = appendField(row, r.Ref, true)
	row = appendField(row, r.Digest, r.Digest != nil)
	rr.data = rr.shapes.appendData(rr.data[:0], r)
	row = appendField(row, rr.data, r.Data != nil)
	row = appendInt8(row, int64(r.Sequence), r.Sequence != 0)
	return appendInt8(row, r.Expires.UnixMicro()-postgresEpoch.UnixMicro(), !r.Expires.IsZero())
}

func appendNull(row []byte) []byte { return binary.BigEndian.AppendUint32(row, math.MaxUint32) }

func appendField[T string | []byte](row []byte, value T, valid bool) []byte {
	if !valid {
		return appendNull(row)
	}
	return append(binary.BigEndian.AppendUint32(row, uint32(len(value))), value...)
}

func appendInt4(row []byte, value int32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(row, 4), uint32(value))
}

func appendInt8(row []byte, value int64, valid bool) []byte {
	if !valid {
		return appendNull(row)
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(row, 8), uint64(value))
}
