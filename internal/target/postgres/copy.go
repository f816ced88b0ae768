package postgres

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

var (
	_ sqltarget.Inserter   = (*tx)(nil)
	_ target.EntryInserter = (*tx)(nil)
)

// CanInsert accepts a table in which COPY fails on an existing key, and otherwise does what INSERT does. COPY ignores
// rules and cannot apply row security, a trigger may divert a row, and a key is not unique across inheriting tables.
func (x *tx) CanInsert(ctx context.Context, s *sqltarget.Shape) (can bool, err error) {
	if !s.KeyedBy(s.Table.Key) && !slices.ContainsFunc(s.Table.Unique, s.KeyedBy) {
		return false, nil
	}
	for i := range s.Columns {
		if query, _ := lossCheck(sqltarget.RowSet{Shape: s}, i); query != "" {
			return false, nil
		}
	}
	err = x.conn.QueryRow(ctx, `
		SELECT bool_and((relkind = 'p' OR relkind = 'r' AND NOT relhassubclass) AND NOT relhasrules AND NOT relrowsecurity
			AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
			AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND NOT indimmediate))
		FROM pg_class c
		WHERE oid = ANY ($1::text::regclass::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree($1::text::regclass)))`,
		s.Table.Name).Scan(&can)
	return can, err
}

// attemptWithCopy is Attempt for row sets of which some are New.
func (x *tx) attemptWithCopy(ctx context.Context, rowSets []sqltarget.RowSet) error {
	if err := x.Exec(ctx, "SAVEPOINT tidings_try; SET CONSTRAINTS ALL DEFERRED"); err != nil {
		return err
	}
	err := x.writeOrCopy(ctx, rowSets)
	if err == nil {
		return x.Exec(ctx, "RELEASE SAVEPOINT tidings_try")
	}
	rowErr := rowErrorOf(err, rowSets[0])
	if rowErr == nil {
		return err
	}
	if err := x.Exec(ctx, "ROLLBACK TO SAVEPOINT tidings_try; RELEASE SAVEPOINT tidings_try"); err != nil {
		return err
	}
	return rowErr
}

func (x *tx) writeOrCopy(ctx context.Context, rowSets []sqltarget.RowSet) error {
	conn := x.conn.Conn().PgConn()
	for _, s := range rowSets {
		if s.New {
			columns := joinColumns(s.Columns, ", ", func(_ int, c *sqltarget.Column) string { return quote(c.Name) })
			if _, err := conn.CopyFrom(ctx, &copyText{rest: s}, fmt.Sprintf("COPY %s (%s) FROM STDIN", s.Table.Name, columns)); err != nil {
				return err
			}
			continue
		}
		if _, err := conn.ExecBatch(ctx, batchOf(writeStatements([]sqltarget.RowSet{s}))).ReadAll(); err != nil {
			return err
		}
	}
	return x.Exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE")
}

// copyText encodes rows in COPY's text format as they are read, so that the server works on the earlier ones meanwhile.
type copyText struct {
	rest    sqltarget.RowSet
	encoded bytes.Buffer
}

func (c *copyText) Read(p []byte) (int, error) {
	for c.encoded.Len() < len(p) && len(c.rest.Rows) > 0 {
		c.encoded.Write(appendCopyRow(c.encoded.AvailableBuffer(), c.rest.Columns, c.rest.Rows[0]))
		c.rest.Rows = c.rest.Rows[1:]
	}
	if c.encoded.Len() == 0 {
		return 0, io.EOF
	}
	return c.encoded.Read(p)
}

func appendCopyRow(dst []byte, columns []*sqltarget.Column, row []wire.Value) []byte {
	for i, v := range row {
		switch {
		case !v.Valid:
			dst = append(dst, `\N`...)
		case columns[i].Kind == wire.Bytes:
			raw, _ := base64.StdEncoding.DecodeString(v.Text) // Convert has encoded it
			dst = hex.AppendEncode(append(dst, `\\x`...), raw)
		default:
			dst = appendEscaped(dst, v.Text)
		}
		dst = append(dst, '\t')
	}
	dst[len(dst)-1] = '\n'
	return dst
}

// copyEscapes has the letter that follows a backslash, for each byte that COPY would not take as data.
var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendEscaped(dst []byte, text string) []byte {
	start := 0
	for i := range len(text) {
		if letter := copyEscapes[text[i]]; letter != 0 {
			dst = append(append(dst, text[start:i]...), '\\', letter)
			start = i + 1
		}
	}
	return append(dst, text[start:]...)
}

// binaryCopyHeader is the signature of COPY's binary format, then no flags and no extension.
const binaryCopyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// InsertEntries copies the entries into the ledger, whose primary key refuses one that exists.
func (x *tx) InsertEntries(ctx context.Context, entries []target.LedgerEntry) error {
	if x.conn == nil {
		return sqltarget.ErrEnded
	}
	data := append(make([]byte, 0, 64*len(entries)), binaryCopyHeader...)
	for _, row := range sqltarget.LedgerRows(x.subscriber, entries) {
		data = binary.BigEndian.AppendUint16(data, 2)
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(row.ID))), row.ID...)
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(row.Value))), row.Value...)
	}
	data = append(data, 0xff, 0xff)
	_, err := x.conn.Conn().PgConn().CopyFrom(ctx, bytes.NewReader(data), "COPY tidings_target.note (id, value) FROM STDIN (FORMAT binary)")
	if pgdb.Code(err) == uniqueViolation {
		return target.ErrExists
	}
	return x.target.wrapLedgerErr(err)
}
