package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

var errFull = errors.New("the batch is full")

// The number of records that one query asks for.
const firstChunk, maxChunk = 16, 10_000

// read fetches the changed records while the batch has room, and returns the changes of the others.
// It asks for a few at first and for more once it knows their size, since the source sends
// a query's whole result even if the batch fills up halfway through it.
func (sc *scanner) read(ctx context.Context, changed *changedRecords) (entityRecords, []source.Change, error) {
	e := changed.entity
	rows := newRowCodec(e.Entity)
	result := entityRecords{Entity: e.ID, Schema: e.Schema.ID}
	asked := len(changed.list)
	answered := 0
	bytesBefore := sc.capacity.bytes
	for chunk := firstChunk; answered < asked && sc.capacity.bytes > 0; {
		keys := make([]wire.Key, min(chunk, asked-answered))
		for i := range keys {
			keys[i] = changed.list[answered+i].Key
		}
		last := -1
		err := sc.snapshot.Read(ctx, e.Entity, keys, func(values [][]byte, tooLarge bool) error {
			// Rows often come in the order of their keys. A source that ignores case may answer with a key that nobody asked for.
			i := last + 1
			if i >= len(changed.list) || !rows.hasKey(values, changed.list[i].Key) {
				i = changed.place(source.Change{Op: source.Update, Key: rows.key(values)})
			}
			if i != last && sc.capacity.bytes <= 0 {
				return errFull
			}
			last = i
			sc.addRow(rows, &changed.list[i], &result, values, tooLarge)
			return nil
		})
		if errors.Is(err, errFull) {
			break
		}
		if err != nil {
			return result, nil, err
		}
		answered += len(keys)
		chunk = sc.nextChunk(chunk, bytesBefore, answered)
	}

	var unread []source.Change
	result.Records = make([]record, 0, len(changed.list))
	for i, t := range changed.list {
		if i >= answered && t.rows == nil {
			unread = append(unread, t.Change)
		} else {
			result.Records = append(result.Records, toRecord(e, t))
		}
	}
	return result, unread, nil
}

// nextChunk returns how many records to ask for, now that some have been read since the batch had room for bytesBefore.
func (sc *scanner) nextChunk(chunk, bytesBefore, records int) int {
	bytesPerRecord := (bytesBefore-sc.capacity.bytes)/records + 1
	return min(chunk*16, maxChunk, sc.capacity.bytes/bytesPerRecord+1)
}

// addRow encodes a row of a record, and adds its receipt, if it has one, to read.
func (sc *scanner) addRow(codec *rowCodec, t *changedRecord, read *entityRecords, values [][]byte, tooLarge bool) {
	r, receipt, err := codec.encode(values, len(t.name), tooLarge)
	if err != nil {
		t.problem = err.Error() // one bad record must not stall the others
	}
	if receipt != nil && len(t.rows) == 0 {
		read.Receipts = append(read.Receipts, source.Receipt{Key: t.Key, RVersion: *receipt})
	}
	t.rows = append(t.rows, r)
	sc.capacity.bytes -= len(r.Data)
}

// toRecord makes a record of its rows.
func toRecord(e *Entity, t changedRecord) record {
	r := record{Key: t.name, SourceKey: t.Key, Suspect: t.Suspect, Critical: t.Op == source.Critical, Problem: t.problem, Rows: t.rows}
	if len(r.Rows) > 1 {
		if r.Problem == "" {
			r.Problem = disagreement(e.Schema, r.Rows)
		}
		slices.SortFunc(r.Rows, func(a, b row) int { return cmp.Compare(a.Scope, b.Scope) })
		r.Rows = slices.CompactFunc(r.Rows, func(a, b row) bool { return a.Scope == b.Scope })
	}
	if len(r.Key) > wire.MaxNameBytes { // too long even to be stored as a problem
		r.Key = strings.ToValidUTF8(r.Key[:200], "") + "…"
	}
	if r.Problem == "" && t.Old != nil && t.Op != source.Insert {
		r.Old = oldData(e.Entity, t.Old)
	}
	return r
}

// disagreement says how a record's rows differ other than in their scope, if they do.
func disagreement(schema wire.Schema, rows []row) string {
	first, _ := schema.Values(rows[0].Data)
	for _, r := range rows[1:] {
		other, _ := schema.Values(r.Data)
		for i, c := range schema.Columns {
			if first[i] != other[i] && !slices.Contains(schema.Scope, c.Name) {
				return fmt.Sprintf("its rows disagree on column %s; rows with one key may differ only in their scope, "+
					"so aggregate the column or widen the key", c.Name)
			}
		}
	}
	return ""
}
