package mysql

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"

	"github.com/tidings/tidings/internal/source"
)

const (
	chunkChanges = 5000
	chunkBytes   = 1 << 20

	// chunkGap is the least time between two chunks that are not full. It lets a busy source's transactions share a save.
	chunkGap = 10 * time.Millisecond
	// chunkAge is how long a chunk waits at most for a stream that is never idle.
	chunkAge = 100 * time.Millisecond

	readAheadEvents = 4096
	readAheadBytes  = 8 << 20
)

// binlogReader turns a stream of events into chunks.
type binlogReader struct {
	source  *Source
	server  logServer
	decoder *logDecoder
	save    func(source.LogChunk) (durable bool, err error)

	parser   *replication.BinlogParser
	unzip    *zstd.Decoder // made for the first compressed transaction
	checksum bool          // the file's events end in one

	at      binlogPoint // the end of the last event
	created uint32      // when its file was begun; 0 until the file's first event
	seeking bool        // the server is still skipping the GTIDs that it was given
	stopped bool        // the file ends with a clean shutdown

	through    binlogPosition // the end of the last transaction; flush fills in its GTIDs and prepared transactions
	gtids      *gtidHistory
	prepared   preparedSet
	tx         *logTransaction // nil between transactions
	committing []string        // the XA transactions in the chunk, on MariaDB
	tables     map[uint64]mappedTable

	chunk      source.LogChunk
	bytes      int              // of the chunk's changes
	lastChange source.LogOffset // the fence's
	unsaved    time.Time        // since when there is something to pass; zero if there is nothing
	saved      time.Time        // when the last chunk with changes was passed
	durable    bool
}

func (s *Source) newBinlogReader(
	ctx context.Context, server logServer, entities []source.Entity, start binlogPosition, mode dumpMode,
	save func(source.LogChunk) (bool, error),
) (*binlogReader, error) {
	gtids, err := newGTIDHistory(server, start.GTIDs)
	if err != nil {
		return nil, err
	}
	decoder, err := s.newDecoder(ctx, entities)
	if err != nil {
		return nil, err
	}
	parser := replication.NewBinlogParser()
	parser.SetFlavor(server.flavor())
	parser.SetTimestampStringLocation(time.UTC)
	parser.SetRenderJSONAsMySQLText(true)
	return &binlogReader{
		source: s, server: server, decoder: decoder, save: save, parser: parser, seeking: mode == fromGTIDs,
		through: start, gtids: gtids, prepared: restorePrepared(start.Prepared), tables: map[uint64]mappedTable{},
	}, nil
}

func (r *binlogReader) close() {
	if r.unzip != nil {
		r.unzip.Close()
	}
}

// run handles events until the stream or a save fails. Events are received meanwhile, so that those of a save's time share a chunk.
func (r *binlogReader) run(ctx context.Context, stream *dump) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events := make(chan []byte, readAheadEvents)
	room := semaphore.NewWeighted(readAheadBytes)
	var streamErr error
	go func() {
		defer close(events)
		streamErr = receiveEvents(ctx, stream, events, room)
	}()
	gap := time.NewTimer(0)
	defer gap.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-gap.C:
		case event, open := <-events:
			if !open {
				return streamErr
			}
			room.Release(readAheadWeight(event))
			if err := r.handle(ctx, event); err != nil {
				return err
			}
		}
		wait, pending := r.nextSave(len(events) == 0)
		if !pending {
			continue
		}
		if wait > 0 {
			gap.Reset(wait)
			continue
		}
		if err := r.flush(ctx); err != nil {
			return err
		}
	}
}

func receiveEvents(ctx context.Context, stream *dump, events chan<- []byte, room *semaphore.Weighted) error {
	for {
		event, err := stream.next()
		if err != nil {
			return err
		}
		if err := room.Acquire(ctx, readAheadWeight(event)); err != nil {
			return err
		}
		select {
		case events <- event:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func readAheadWeight(event []byte) int64 { return min(int64(len(event)), readAheadBytes) }

// nextSave returns how long the chunk may still wait. pending is false if only a further event can make it due.
func (r *binlogReader) nextSave(idle bool) (wait time.Duration, pending bool) {
	switch {
	case r.unsaved.IsZero():
		return 0, false
	case !idle:
		return 0, time.Since(r.unsaved) >= chunkAge
	case r.tx != nil:
		return chunkAge - time.Since(r.unsaved), true // the rest of the transaction is on its way
	case len(r.chunk.Changes) == 0:
		return 0, true
	}
	return chunkGap - time.Since(r.saved), true
}

// handle follows the position through an event, and passes those of transactions on.
func (r *binlogReader) handle(ctx context.Context, event []byte) error {
	var header replication.EventHeader
	if header.Decode(event) != nil || int(header.EventSize) != len(event) {
		return r.unreadable(header)
	}
	if header.EventType == replication.FORMAT_DESCRIPTION_EVENT {
		return r.beginFile(ctx, header, event)
	}
	if r.checksum {
		event = event[:len(event)-replication.BinlogChecksumLength]
		binary.LittleEndian.PutUint32(event[eventSizeAt:], uint32(len(event)))
	}
	switch header.EventType {
	case replication.ROTATE_EVENT:
		return r.rotate(header, event)
	case replication.STOP_EVENT:
		r.stopped = true
	case replication.HEARTBEAT_EVENT:
		r.heartbeat(binlogPoint{File: string(event[replication.EventHeaderSize:]), Pos: uint64(header.LogPos)})
		return nil
	}
	r.advance(header)
	if err := r.apply(ctx, header, event); err != nil {
		return err
	}
	r.settle()
	return nil
}

// eventSizeAt is where an event's header has its length.
const eventSizeAt = 9

func (r *binlogReader) rotate(header replication.EventHeader, event []byte) error {
	var rotate replication.RotateEvent
	if len(event) <= replication.EventHeaderSize+8 || rotate.Decode(event[replication.EventHeaderSize:]) != nil {
		return r.unreadable(header)
	}
	r.at = binlogPoint{File: string(rotate.NextLogName), Pos: rotate.Position}
	r.created = 0
	return nil
}

func (r *binlogReader) beginFile(ctx context.Context, header replication.EventHeader, event []byte) error {
	format, ok := r.parse(event).(*replication.FormatDescriptionEvent)
	if !ok {
		return r.unreadable(header)
	}
	// Checksums are cut off before parsing, because the events inside a compressed transaction have none.
	r.checksum = format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32
	format.ChecksumAlgorithm = replication.BINLOG_CHECKSUM_ALG_OFF
	if !r.seeking && r.at.File == r.through.File && header.Timestamp != r.through.Created {
		return fmt.Errorf("%w: %s is another file than the one that was read", source.ErrLogLost, r.at.File)
	}
	r.created = header.Timestamp
	r.tx = nil // one that a crash cut short was rolled back
	r.at.Pos = max(r.at.Pos, uint64(header.LogPos))

	// Only a server's first file has a CreateTimestamp. A power failure before it may have kept commits and lost their events.
	crashed := format.CreateTimestamp != 0 && !r.stopped && !r.seeking
	r.stopped = false
	if crashed && !r.server.syncs {
		if err := r.incident(ctx, header); err != nil {
			return err
		}
	}
	r.settle()
	return nil
}

// heartbeat moves the position past the events that the server did not send, and offers it again until it is durable.
func (r *binlogReader) heartbeat(sent binlogPoint) {
	if r.tx != nil || sent.File != r.at.File {
		return
	}
	r.seeking = false
	r.at.Pos = max(r.at.Pos, sent.Pos)
	r.settle()
	if !r.durable {
		r.markUnsaved()
	}
}

// advance moves to the end of an event. A header has only the low 32 bits of it, and from MariaDB 11.4 may have none.
func (r *binlogReader) advance(header replication.EventHeader) {
	artificial := header.Flags&replication.LOG_EVENT_ARTIFICIAL_F != 0
	switch {
	case artificial || r.tx == nil:
		r.at.Pos = max(r.at.Pos, uint64(header.LogPos))
	case header.LogPos == 0:
		r.at.Pos += uint64(header.EventSize)
	default:
		r.at.Pos += uint64(header.LogPos - uint32(r.at.Pos))
	}
}

// settle makes the current point the position, if reading could begin there.
func (r *binlogReader) settle() {
	if r.tx != nil || r.seeking || r.created == 0 || r.at.Pos > math.MaxUint32 {
		return
	}
	if r.through.binlogPoint == r.at && r.through.Server == r.server.identity {
		return
	}
	r.through = binlogPosition{binlogPoint: r.at, Server: r.server.identity, Created: r.created}
	r.markUnsaved()
}

func (r *binlogReader) markUnsaved() {
	if r.unsaved.IsZero() {
		r.unsaved = time.Now()
	}
}

// emit adds changes to the chunk, and passes it on whenever it is full.
func (r *binlogReader) emit(ctx context.Context, changes []source.Change) error {
	for _, c := range changes {
		if len(r.chunk.Changes) >= chunkChanges || r.bytes >= chunkBytes {
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
		if len(r.chunk.Changes) == 0 {
			r.chunk.Oldest = r.tx.committed
			r.markUnsaved()
		}
		r.chunk.Changes = append(r.chunk.Changes, c)
		r.bytes += changeSize(c)
		r.lastChange = r.at.offset()
	}
	return nil
}

func changeSize(c source.Change) int {
	size := len(c.Entity) + len(c.Table) + len(c.Values)
	for _, part := range c.Key {
		size += len(part)
	}
	for name, text := range c.Old {
		size += len(name)
		if text != nil {
			size += len(*text)
		}
	}
	return size
}

// flush passes the chunk to save.
func (r *binlogReader) flush(ctx context.Context) (err error) {
	chunk := r.chunk
	through := r.through
	through.GTIDs = r.gtids.String()
	if r.tx != nil {
		through.Begun = r.gtids.with(r.tx.begin)
	}
	through.Prepared = r.prepared.logs()
	chunk.Through, err = through.encode()
	if err != nil {
		return err
	}
	if len(chunk.Changes) > 0 {
		chunk.Fence, err = r.fence(ctx, cmp.Or(through.Begun, through.GTIDs))
		if err != nil {
			return err
		}
		r.saved = time.Now()
	}
	r.chunk, r.bytes, r.unsaved = source.LogChunk{}, 0, time.Time{}
	r.durable, err = r.save(chunk)
	return err
}

func (r *binlogReader) fence(ctx context.Context, gtids string) (source.LogFence, error) {
	fence := binlogFence{Server: r.server.identity, Offset: r.lastChange, GTIDs: gtids}
	afterXA, err := r.awaitXACommits(ctx)
	if err != nil {
		return nil, err
	}
	fence.Offset = max(fence.Offset, afterXA)
	return json.Marshal(fence)
}

// unreadable gives up the position, since the event may hide any change. The library's error is left out: it may quote a row.
func (r *binlogReader) unreadable(header replication.EventHeader) error {
	return fmt.Errorf("%w: the %s in %s near %d cannot be read", source.ErrLogLost, header.EventType, r.at.File, r.at.Pos)
}

// parse returns nil for an event that the library cannot read.
func (r *binlogReader) parse(event []byte) (parsed replication.Event) {
	defer func() { _ = recover() }() // the library indexes by lengths that it has not checked
	e, err := r.parser.Parse(event)
	if err != nil {
		return nil
	}
	return e.Event
}
