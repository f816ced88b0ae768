package mysql

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tidings/tidings/internal/source"
)

const (
	heartbeatPeriod = 2 * time.Second
	dumpSilence     = 5 * heartbeatPeriod // after which the connection counts as dead
	firstEventPos   = 4
)

// dump is a connection on which the server sends its binlog. The library's BinlogSyncer is not used, because it parses every
// table's events and unpacks a compressed transaction whole.
type dump struct {
	conn *client.Conn
	stop func() bool
	raw  net.Conn
}

func (s *Source) openDump(ctx context.Context, server logServer, start binlogPosition, mode dumpMode) (*dump, error) {
	cfg := s.binlog.config
	tlsConfig, err := s.dumpTLS(ctx)
	if err != nil {
		return nil, err
	}
	raw, err := (&net.Dialer{Timeout: cfg.Timeout}).DialContext(ctx, cfg.Net, cfg.Addr)
	if err != nil {
		return nil, fmt.Errorf("connecting to read the binlog: %w", err)
	}
	d := &dump{raw: raw, stop: context.AfterFunc(ctx, func() { _ = raw.Close() })}
	dialed := func(context.Context, string, string) (net.Conn, error) { return raw, nil }
	d.conn, err = client.ConnectWithDialer(ctx, cfg.Net, cfg.Addr, cfg.User, cfg.Passwd, "", dialed, func(c *client.Conn) error {
		c.SetTLSConfig(tlsConfig)
		c.ReadTimeout = dumpSilence
		c.WriteTimeout = dumpSilence
		return nil
	})
	if err != nil {
		d.close()
		return nil, fmt.Errorf("connecting to read the binlog: %w", err)
	}
	if err := d.request(server, start, mode); err != nil {
		d.close()
		return nil, fmt.Errorf("asking for the binlog: %w", err)
	}
	return d, nil
}

func (d *dump) close() {
	d.stop()
	_ = d.raw.Close()
}

// dumpTLS returns the TLS settings that the pool's connections have, or nil.
func (s *Source) dumpTLS(ctx context.Context) (*tls.Config, error) {
	cfg := s.binlog.config
	host, _, err := net.SplitHostPort(cfg.Addr)
	if err != nil {
		return nil, err
	}
	if cfg.TLS != nil {
		return &tls.Config{RootCAs: cfg.TLS.RootCAs, ServerName: host}, nil
	}
	unverified := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // the URL asks for it
	switch cfg.TLSConfig {
	case "", "false":
		return nil, nil
	case "skip-verify":
		return unverified, nil
	case "preferred":
		var name, cipher string
		if err := s.db.QueryRowContext(ctx, "SHOW SESSION STATUS LIKE 'Ssl_cipher'").Scan(&name, &cipher); err != nil || cipher == "" {
			return nil, err
		}
		return unverified, nil
	}
	return &tls.Config{ServerName: host}, nil
}

// request starts the stream. The reader does not register as a replica, and never acknowledges a semi-synchronous commit.
func (d *dump) request(server logServer, start binlogPosition, mode dumpMode) error {
	// A server drops the older of two readers with one id. Ours is random, in the upper half, where operators do not number.
	id := rand.Uint32() | 1<<31
	if id == server.id {
		id ^= 1
	}
	// MySQL tells readers apart by their UUID, if they have one. A save may keep the stream waiting for minutes.
	settings := fmt.Sprintf(`SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4,
		@master_heartbeat_period = %[1]d, @source_heartbeat_period = %[1]d, @replica_uuid = UUID(),
		net_write_timeout = 600`, heartbeatPeriod)
	if _, err := d.conn.Execute(settings); err != nil {
		return err
	}
	var flags uint16
	if server.mariaDB && !strings.HasPrefix(server.version, "10.") {
		// From 11.4 an event inside a transaction has no position, so all of them are needed to add it up.
		flags = replication.BINLOG_SEND_ANNOTATE_ROWS_EVENT
	}
	if mode == fromFile {
		return d.requestFile(id, flags, start.binlogPoint)
	}
	gtids, err := gomysql.ParseGTIDSet(server.flavor(), start.GTIDs)
	if err != nil {
		return err
	}
	if server.mariaDB {
		if _, err := d.conn.Execute(fmt.Sprintf("SET @slave_connect_state = '%s', @slave_gtid_strict_mode = 1", gtids)); err != nil {
			return err
		}
		return d.requestFile(id, flags, binlogPoint{Pos: firstEventPos})
	}
	encoded := gtids.Encode()
	body := binary.LittleEndian.AppendUint16(nil, flags)
	body = binary.LittleEndian.AppendUint32(body, id)
	body = binary.LittleEndian.AppendUint32(body, 0) // the length of the file's name
	body = binary.LittleEndian.AppendUint64(body, firstEventPos)
	body = binary.LittleEndian.AppendUint32(body, uint32(len(encoded)))
	return d.send(gomysql.COM_BINLOG_DUMP_GTID, append(body, encoded...))
}

func (d *dump) requestFile(id uint32, flags uint16, start binlogPoint) error {
	body := binary.LittleEndian.AppendUint32(nil, uint32(start.Pos))
	body = binary.LittleEndian.AppendUint16(body, flags)
	body = binary.LittleEndian.AppendUint32(body, id)
	return d.send(gomysql.COM_BINLOG_DUMP, append(body, start.File...))
}

func (d *dump) send(command byte, body []byte) error {
	d.conn.ResetSequence()
	return d.conn.WritePacket(append([]byte{0, 0, 0, 0, command}, body...)) // the library fills in the header
}

// next returns the bytes of an event.
func (d *dump) next() ([]byte, error) {
	packet, err := d.conn.ReadPacket()
	if err != nil {
		return nil, fmt.Errorf("reading the binlog: %w", err)
	}
	if len(packet) > replication.EventHeaderSize && packet[0] == gomysql.OK_HEADER {
		return packet[1:], nil
	}
	if len(packet) == 0 || packet[0] != gomysql.ERR_HEADER {
		return nil, errors.New("the source has stopped sending its binlog")
	}
	err = d.conn.HandleErrorPacket(packet)
	serverErr, ok := errors.AsType[*gomysql.MyError](err)
	switch {
	case ok && serverErr.Code == gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return nil, fmt.Errorf("%w: %s", source.ErrLogLost, serverErr.Message)
	case ok && (serverErr.Code == errNeedsPrivilege || serverErr.Code == errAccessDenied):
		return nil, errors.New("the source's user may not read the binlog; grant it REPLICATION SLAVE ON *.*")
	}
	return nil, fmt.Errorf("reading the binlog: %w", err)
}

// fileCreated returns when the first file of the stream was begun.
func (d *dump) fileCreated() (uint32, error) {
	for {
		event, err := d.next()
		if err != nil {
			return 0, err
		}
		var header replication.EventHeader
		if err := header.Decode(event); err != nil {
			return 0, err
		}
		if header.EventType == replication.FORMAT_DESCRIPTION_EVENT {
			return header.Timestamp, nil
		}
	}
}
