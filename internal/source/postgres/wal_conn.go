package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// The SQLSTATEs that are told apart on a replication connection.
const (
	protocolViolation = "08P01"
	invalidBytes      = "22021"
	untranslatable    = "22P05"
	syntaxError       = "42601"
	undefinedObject   = "42704"
	programLimit      = "54000"
	objectInUse       = "55006"
	undefinedFile     = "58P01"
)

// replicationSettings give values the text that Read gets, and make the server drop a frozen reader, which frees the slot.
// An SQL_ASCII database may hold any bytes, and checking them would end the stream over a column that nobody captures.
var replicationSettings = fmt.Sprintf(`SELECT pg_catalog.set_config(name, value, false) FROM (VALUES
	('TimeZone', 'UTC'), ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'), ('extra_float_digits', '3'), ('bytea_output', 'hex'),
	('lc_monetary', 'C'), ('xmlbinary', 'base64'), ('quote_all_identifiers', 'off'), ('client_min_messages', 'warning'),
	('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'), ('idle_session_timeout', '0'),
	('client_encoding', CASE pg_catalog.getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END),
	('wal_sender_timeout', '%d')
) pinned(name, value) WHERE pg_catalog.current_setting(name, true) <> value`, silenceTimeout.Milliseconds())

// replicationConn is a connection that streams a slot. One goroutine may receive while others send.
type replicationConn struct {
	socket   net.Conn
	frontend *pgproto3.Frontend
	pid      uint32 // of the server's process
	sending  sync.Mutex

	messages atomic.Uint64 // how many have been received
	received atomic.Uint64 // the offset in the last keepalive
}

func (s *Source) startReplication(ctx context.Context, slot string, after source.LogOffset) (*replicationConn, error) {
	pooled, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	cfg := pooled.Conn().Config()
	pooled.Release()
	cfg.RuntimeParams["replication"] = "database"
	cfg.RuntimeParams["application_name"] = "tidings log"
	conn, err := pgconn.ConnectConfig(ctx, &cfg.Config)
	if err != nil {
		return nil, explainRefusal(err)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*silenceTimeout)
	defer cancel()
	stream, err := startStream(ctx, conn, slot, after)
	if err != nil {
		_ = conn.Close(ctx) // the first error is the cause
		return nil, err
	}
	return stream, nil
}

func startStream(ctx context.Context, conn *pgconn.PgConn, slot string, after source.LogOffset) (*replicationConn, error) {
	// This fails behind a pooler that ignores the request for replication, before a shared session is changed.
	if _, err := pglogrepl.IdentifySystem(ctx, conn); err != nil {
		return nil, explainRefusal(err)
	}
	results, err := conn.Exec(ctx, replicationSettings+"; SELECT pg_catalog.pg_backend_pid()").ReadAll()
	if err != nil {
		return nil, err
	}
	stream := &replicationConn{}
	if _, err := fmt.Sscan(string(results[1].Rows[0][0]), &stream.pid); err != nil { // a proxy announces an id of its own
		return nil, err
	}
	options := pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", "messages 'true'", "publication_names " + pgdb.Literal(publicationName)},
	}
	if err := pglogrepl.StartReplication(ctx, conn, slot, pglogrepl.LSN(after), options); err != nil {
		return nil, classifyStreamError(err)
	}
	hijacked, err := conn.Hijack()
	if err != nil {
		return nil, err
	}
	stream.socket = hijacked.Conn
	stream.frontend = hijacked.Frontend
	return stream, nil
}

// explainRefusal adds the remedy to the failure of a replication connection, where an ordinary one has succeeded.
func explainRefusal(err error) error {
	switch pgdb.Code(err) {
	case protocolViolation, syntaxError:
		return fmt.Errorf("%w; a pooler such as PgBouncer does not pass replication, so let the source's URL name the server itself", err)
	}
	return fmt.Errorf("opening a replication connection: %w", err)
}

// classifyStreamError returns ErrLogLost for what would stop every later reader at the same point of the log.
// It keeps only the code of an error that may quote a value.
func classifyStreamError(err error) error {
	code := pgdb.Code(err)
	switch code {
	case objectInUse:
		return source.ErrLogBusy
	case undefinedObject, wrongState, undefinedFile: // the slot, the publication or a WAL file
		return fmt.Errorf("%w: %s", source.ErrLogLost, err.Error())
	case invalidBytes, untranslatable:
		return fmt.Errorf("%w: a row has text that cannot be converted to UTF-8", source.ErrLogLost)
	}
	if exceedsRowLimit(err) {
		return fmt.Errorf("%w: a row is too large for the server to send", source.ErrLogLost)
	}
	if len(code) > 2 && code[:2] == dataException {
		return fmt.Errorf("%w: the server cannot decode a row (SQLSTATE %s)", source.ErrLogLost, code)
	}
	return fmt.Errorf("reading the log: %w", err)
}

// exceedsRowLimit reports whether a message, or one value's text, would pass 1 GB. The second has no code of its own.
func exceedsRowLimit(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (pgErr.Code == programLimit || strings.HasPrefix(pgErr.Message, "invalid memory alloc request size"))
}

// receive returns the next message of the stream. It is not empty, and is valid until the next call.
func (c *replicationConn) receive() ([]byte, error) {
	for {
		message, err := c.frontend.Receive()
		if err != nil {
			return nil, classifyStreamError(err)
		}
		c.messages.Add(1)
		switch m := message.(type) {
		case *pgproto3.CopyData:
			if len(m.Data) > 0 {
				return m.Data, nil
			}
		case *pgproto3.ErrorResponse:
			return nil, classifyStreamError(pgconn.ErrorResponseToPgError(m))
		case *pgproto3.NoticeResponse:
			if m.Code == wrongState { // PostgreSQL 18 only warns of a missing publication, and skips its changes
				return nil, fmt.Errorf("%w: %s", source.ErrLogLost, m.Message)
			}
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return nil, errors.New("the server has ended the replication stream; it may be shutting down")
		}
	}
}

// sendStatus shows that the reader is alive. It reports no flushed offset. The server never chooses such a
// connection as a synchronous standby, and does not wait for its confirmation when it shuts down.
func (c *replicationConn) sendStatus(wantReply bool) error {
	return c.send(statusUpdate(c.received.Load(), 0, wantReply))
}

// sendConfirmation advances the slot, and in the same packet withdraws the flushed offset again. See sendStatus.
func (c *replicationConn) sendConfirmation(offset uint64) error {
	return c.send(statusUpdate(offset, offset, false), statusUpdate(c.received.Load(), 0, false))
}

// statusUpdate encodes a standby status update. pglogrepl's own cannot leave the flushed offset out.
func statusUpdate(written, flushed uint64, wantReply bool) *pgproto3.CopyData {
	postgresEpoch := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	data := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for _, field := range []uint64{written, flushed, flushed, uint64(time.Since(postgresEpoch).Microseconds())} {
		data = binary.BigEndian.AppendUint64(data, field)
	}
	if wantReply {
		return &pgproto3.CopyData{Data: append(data, 1)}
	}
	return &pgproto3.CopyData{Data: append(data, 0)}
}

func (c *replicationConn) send(messages ...pgproto3.FrontendMessage) (err error) {
	var packet []byte
	for _, m := range messages {
		packet, err = m.Encode(packet)
		if err != nil {
			return err
		}
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	if err := c.socket.SetWriteDeadline(time.Now().Add(silenceTimeout)); err != nil {
		return err
	}
	if _, err := c.socket.Write(packet); err != nil {
		return fmt.Errorf("writing to the replication connection: %w", err)
	}
	return nil
}

// interrupt makes receive fail.
func (c *replicationConn) interrupt() {
	_ = c.socket.SetReadDeadline(time.Now()) // it fails only on a closed socket
}

// close frees the slot. If it fails, the server's timeout does.
func (c *replicationConn) close() {
	_ = c.send(&pgproto3.Terminate{})
	_ = c.socket.Close()
}
