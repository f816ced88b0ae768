package mysql

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"github.com/tidings/tidings/internal/source"
)

// mariaPreparedXA is the flag of a MariaDB GTID event that begins the first half of an XA transaction.
const mariaPreparedXA = 64

// logTransaction is the group of events that is being read.
type logTransaction struct {
	begin     replication.Event // its GTID event
	committed time.Time
	open      bool // it lasts until a commit; otherwise it is one statement
	nudge     bool

	xid string      // of the XA transaction that it prepares or ends
	xa  *preparedXA // set if it prepares one
}

// mappedTable is what a table id stands for until the transaction ends.
type mappedTable struct {
	logTable
	wanted bool
	broken bool // the library cannot parse its columns
	work   bool // it is the work table
}

type logTable struct {
	Database string `json:"database"`
	Name     string `json:"name"`
}

// apply handles an event that has no checksum.
func (r *binlogReader) apply(ctx context.Context, header replication.EventHeader, event []byte) error {
	body := event[replication.EventHeaderSize:]
	switch header.EventType {
	case replication.GTID_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT, replication.MARIADB_GTID_EVENT:
		return r.begin(header, event)
	case replication.PREVIOUS_GTIDS_EVENT:
		previous, err := gomysql.DecodeMysqlGTIDSet(body)
		if err != nil {
			return r.unreadable(header)
		}
		r.gtids.merge(previous)
		return nil
	case replication.INCIDENT_EVENT: // the server could not log something
		return r.incident(ctx, header)
	}
	if r.tx == nil {
		return nil
	}
	switch header.EventType {
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return r.unpack(ctx, header, body)
	case replication.TABLE_MAP_EVENT:
		return r.mapTable(header, event)
	case replication.WRITE_ROWS_EVENTv1, replication.WRITE_ROWS_EVENTv2, replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1,
		replication.UPDATE_ROWS_EVENTv1, replication.UPDATE_ROWS_EVENTv2, replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1,
		replication.PARTIAL_UPDATE_ROWS_EVENT:
		return r.rows(ctx, header, event)
	case replication.DELETE_ROWS_EVENTv1, replication.DELETE_ROWS_EVENTv2, replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1:
		r.tx.nudge = r.tx.nudge || r.tables[tableID(body)].work
		return r.rows(ctx, header, event)
	case replication.QUERY_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT:
		query, ok := r.parse(event).(*replication.QueryEvent)
		if !ok {
			return r.unreadable(header)
		}
		return r.query(ctx, string(query.Schema), string(query.Query))
	case replication.EXECUTE_LOAD_QUERY_EVENT:
		return r.loadData(ctx, header, body)
	case replication.XA_PREPARE_LOG_EVENT:
		return r.prepareXA(ctx, body)
	case replication.XID_EVENT:
		r.end()
	}
	return nil
}

func (r *binlogReader) begin(header replication.EventHeader, event []byte) error {
	if r.tx != nil {
		r.end()
	}
	tx := &logTransaction{begin: r.parse(event), committed: time.Unix(int64(header.Timestamp), 0).UTC()}
	switch e := tx.begin.(type) {
	case *replication.GTIDEvent:
		tx.committed = e.ImmediateCommitTime()
	case *replication.GtidTaggedLogEvent:
		tx.committed = e.ImmediateCommitTime()
	case *replication.MariadbGTIDEvent:
		tx.open = !e.IsStandalone()
		tx.committed = commitTime(tx.committed, time.Now())
		if e.Flags&mariaPreparedXA != 0 {
			tx.xa = &preparedXA{}
		}
	default:
		return r.unreadable(header)
	}
	r.tx = tx
	r.seeking = false
	return nil
}

// commitTime returns the latest time that agrees with a time in whole seconds, so that a fresh change does not look a second old.
func commitTime(second, now time.Time) time.Time {
	next := second.Add(time.Second)
	if now.Before(next) {
		return now.UTC()
	}
	return next
}

// end finishes the transaction. The position, its GTIDs and its prepared transactions change together.
func (r *binlogReader) end() {
	r.gtids.add(r.tx.begin)
	r.prepared.update(r.tx.xid, r.tx.xa)
	r.chunk.Nudged = r.chunk.Nudged || r.tx.nudge
	r.tx = nil
	clear(r.tables)
}

func (r *binlogReader) incident(ctx context.Context, header replication.EventHeader) error {
	if r.tx == nil {
		r.tx = &logTransaction{committed: time.Unix(int64(header.Timestamp), 0).UTC()}
	}
	if err := r.emit(ctx, r.decoder.rereadAll()); err != nil {
		return err
	}
	if !r.tx.open {
		r.end()
	}
	return nil
}

// tableID reads the 6 bytes that begin a table map or a rows event.
func tableID(body []byte) uint64 { return gomysql.FixedLengthInt(body[:min(6, len(body))]) }

// mapTable reads only the names of a table that is not captured, since its columns may be of a type that the library cannot parse.
func (r *binlogReader) mapTable(header replication.EventHeader, event []byte) error {
	body := event[replication.EventHeaderSize:]
	database, rest, _ := cutName(body[min(8, len(body)):])
	name, columns, ok := cutName(rest)
	if !ok {
		return r.unreadable(header)
	}
	table := mappedTable{
		logTable: logTable{Database: database, Name: name},
		wanted:   r.decoder.wants(database, name),
		work:     name == "tidings_change" && strings.EqualFold(database, r.source.database),
	}
	replaceCompressedTypes(columns)
	table.broken = table.wanted && r.parse(event) == nil
	r.tables[tableID(body)] = table
	if r.tx.xa != nil {
		r.tx.xa.touch(table.logTable)
	}
	return nil
}

// cutName reads a length, that many bytes and a NUL.
func cutName(data []byte) (name string, rest []byte, ok bool) {
	if len(data) == 0 || len(data) < int(data[0])+2 {
		return "", nil, false
	}
	end := 1 + int(data[0])
	return string(data[1:end]), data[end+1:], true
}

func (r *binlogReader) rows(ctx context.Context, header replication.EventHeader, event []byte) error {
	table := r.tables[tableID(event[replication.EventHeaderSize:])]
	if !table.wanted {
		return nil
	}
	rows, ok := r.parse(event).(*replication.RowsEvent)
	if !ok || table.broken {
		return r.note(ctx, r.decoder.reread(table.Database, table.Name))
	}
	changes, err := r.decoder.rows(ctx, rows, int64(header.Timestamp))
	if err != nil {
		return err
	}
	return r.note(ctx, changes)
}

// note takes a transaction's changes. Those of an XA transaction wait for its commit.
func (r *binlogReader) note(ctx context.Context, changes []source.Change) error {
	if r.tx.xa != nil {
		r.prepared.hold(r.tx.xa, changes)
		return nil
	}
	return r.emit(ctx, changes)
}

// query handles a statement. The server writes those that delimit a transaction itself, always in one spelling.
func (r *binlogReader) query(ctx context.Context, database, text string) error {
	switch {
	case text == "BEGIN":
		r.tx.open = true
		return nil
	case text == "COMMIT" || text == "ROLLBACK": // a rollback is logged when it left some table changed
		r.end()
		return nil
	case strings.HasPrefix(text, "XA "):
		return r.queryXA(ctx, text)
	case strings.HasPrefix(text, "SAVEPOINT ") || strings.HasPrefix(text, "ROLLBACK TO "):
		return nil
	}
	changes, err := r.decoder.statement(ctx, database, text)
	if err != nil {
		return err
	}
	if r.tx.xa != nil {
		r.tx.xa.Anything = true
	}
	if err := r.note(ctx, changes); err != nil {
		return err
	}
	// MySQL logs CREATE TABLE ... SELECT as a CREATE TABLE with this ending, and then the rows.
	if !r.tx.open && !strings.HasSuffix(text, " START TRANSACTION") {
		r.end()
	}
	return nil
}

// loadData handles a LOAD DATA that was logged as a statement. Its event is a query's, with 13 more bytes of header.
func (r *binlogReader) loadData(ctx context.Context, header replication.EventHeader, body []byte) error {
	const databaseLengthAt, statusLengthAt, statusAt = 8, 11, 26
	if len(body) < statusAt {
		return r.unreadable(header)
	}
	databaseAt := statusAt + int(binary.LittleEndian.Uint16(body[statusLengthAt:]))
	textAt := databaseAt + int(body[databaseLengthAt]) + 1
	if len(body) < textAt {
		return r.unreadable(header)
	}
	return r.query(ctx, string(body[databaseAt:textAt-1]), string(body[textAt:]))
}

// unpack handles the events of a transaction that MySQL has compressed, one at a time.
func (r *binlogReader) unpack(ctx context.Context, outer replication.EventHeader, body []byte) error {
	events, err := r.openPayload(body)
	if err != nil {
		return r.unreadable(outer)
	}
	for {
		header, event, err := readEvent(events)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return r.unreadable(outer)
		}
		if err := r.apply(ctx, header, event); err != nil {
			return err
		}
	}
}

// openPayload reads a payload event's fields, each a type, a length and a value, and returns the events that follow them.
func (r *binlogReader) openPayload(body []byte) (events io.Reader, err error) {
	compressed := true
	for len(body) > 0 && body[0] != replication.OTW_PAYLOAD_HEADER_END_MARK {
		if len(body) < 3 || len(body) < 2+int(body[1]) {
			return nil, io.ErrUnexpectedEOF
		}
		if body[0] == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compressed = body[2] == replication.ZSTD
		}
		body = body[2+int(body[1]):]
	}
	payload := bytes.NewReader(body[min(1, len(body)):])
	if !compressed {
		return payload, nil
	}
	if r.unzip == nil {
		r.unzip, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
	}
	return r.unzip, r.unzip.Reset(payload)
}

// readEvent returns io.EOF only between events.
func readEvent(events io.Reader) (header replication.EventHeader, event []byte, err error) {
	start := make([]byte, replication.EventHeaderSize)
	if _, err := io.ReadFull(events, start); err != nil {
		return header, nil, err
	}
	if err := header.Decode(start); err != nil {
		return header, nil, err
	}
	event = make([]byte, header.EventSize)
	copy(event, start)
	if _, err := io.ReadFull(events, event[len(start):]); err != nil {
		return header, nil, io.ErrUnexpectedEOF
	}
	return header, event, nil
}
