package hub

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// rangeReader returns the snapshot if a resync can read the entity in ranges of rows, and otherwise nil.
func (sc *scanner) rangeReader(e *Entity) source.RangeReader {
	ranges, ok := sc.snapshot.(source.RangeReader)
	if !ok || !ranges.ReadsRanges(e.Entity) {
		return nil
	}
	return ranges
}

// readRange adds to read the records that follow a resync's progress, and moves that. It leaves out the changed
// records, which the batch has read or deferred. It returns how many keys it passed, and whether they were the last.
func (sc *scanner) readRange(
	ctx context.Context, ranges source.RangeReader, changed *changedRecords, at *resyncProgress, read *entityRecords,
) (passed int, finished bool, err error) {
	e := changed.entity
	if !at.InSource {
		return 0, false, nil
	}
	room := sc.capacity.deferred
	firstLoad := at.Published == ""
	if firstLoad && sc.stage.Changes == 0 {
		room += sc.hub.limits.QuietLoad
	}

	page := rangePage{scanner: sc, changed: changed, codec: newRowCodec(e.Entity), read: read}
	page.current.Key = at.Source
	bytesBefore := sc.capacity.bytes
	for chunk := firstChunk; page.keys < room && sc.capacity.bytes > 0 && !finished; {
		limit := min(chunk, room-page.keys)
		rowsBefore := page.rows
		read.Records = slices.Grow(read.Records, limit)
		err := ranges.ReadRange(ctx, e.Entity, page.current.Key, limit, page.addRow)
		page.endRecord()
		if errors.Is(err, errFull) {
			break
		}
		if err != nil {
			return 0, false, err
		}
		finished = page.rows-rowsBefore < limit
		chunk = sc.nextChunk(chunk, bytesBefore, max(page.keys, 1))
	}
	at.Source = page.current.Key
	sc.capacity.deferred -= page.keys
	return page.keys, finished, nil
}

// rangePage gathers the rows of one entity's ranges into records.
type rangePage struct {
	scanner *scanner
	changed *changedRecords
	codec   *rowCodec
	read    *entityRecords

	current    changedRecord // the last that was begun
	skips      bool          // the current record is among the changed ones
	keys, rows int           // so far
}

func (p *rangePage) addRow(values [][]byte, tooLarge bool) error {
	if !p.codec.hasKey(values, p.current.Key) {
		if p.scanner.capacity.bytes <= 0 {
			return errFull
		}
		p.endRecord()
		p.beginRecord(p.codec.key(values))
	}
	p.rows++
	if !p.skips {
		p.scanner.addRow(p.codec, &p.current, p.read, values, tooLarge)
	}
	return nil
}

func (p *rangePage) beginRecord(key wire.Key) {
	p.current = changedRecord{Change: source.Change{Op: source.Update, Key: key}, name: key.String()}
	_, p.skips = p.changed.index[p.current.name]
	p.keys++
}

func (p *rangePage) endRecord() {
	if p.current.rows == nil {
		return
	}
	p.read.Records = append(p.read.Records, toRecord(p.changed.entity, p.current))
	p.current.rows = nil
}
