package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// binlogPoint is a place in one server's binlog.
type binlogPoint struct {
	File string `json:"file"`
	Pos  uint64 `json:"pos"`
}

// offset puts the file's number above the position. A file passes 1 GiB only by the size of its last transactions.
func (p binlogPoint) offset() source.LogOffset {
	number, _ := strconv.ParseUint(p.File[strings.LastIndexByte(p.File, '.')+1:], 10, 64) // 0 without a file
	return source.LogOffset(number<<38 | p.Pos)
}

// binlogPosition is a point between transactions, with what tells whether a binlog is still the one that it was read from.
type binlogPosition struct {
	binlogPoint
	Server   string                 `json:"server"`
	Created  uint32                 `json:"created"`            // when the file was begun; a reset binlog reuses the names
	GTIDs    string                 `json:"gtids,omitzero"`     // of the transactions before the point
	Begun    string                 `json:"begun,omitzero"`     // GTIDs with the next transaction, if part of it has been read
	Prepared map[string]preparedLog `json:"prepared,omitempty"` // the XA transactions that have not ended, by xid
}

func (p binlogPosition) encode() (source.LogPosition, error) {
	resume, err := json.Marshal(p, json.Deterministic(true))
	return source.LogPosition{Offset: p.offset(), Resume: string(resume)}, err
}

func decodeBinlogPosition(encoded source.LogPosition) (binlogPosition, error) {
	var p binlogPosition
	if json.Unmarshal([]byte(encoded.Resume), &p) != nil || p.File == "" {
		return p, fmt.Errorf("%w: the position is not a binlog's", source.ErrLogLost)
	}
	return p, nil
}

var errNoBinlog = errors.New("the source keeps no binlog; start it with log_bin, or set capture: triggers")

// logServer is the server that is behind the source's address now.
type logServer struct {
	identity string // differs between the servers of a replication group
	id       uint32
	version  string
	mariaDB  bool
	logs     bool
	syncs    bool // a commit waits until its binlog is on disk
	gtids    bool // every transaction has a GTID

	// executed holds, on MySQL, the GTIDs that had committed. On MariaDB it holds the last one that each server had logged.
	executed string
}

func describeLogServer(ctx context.Context, q mysqldb.Querier) (logServer, error) {
	// MariaDB runs the comments marked M, and skips those marked for MySQL 5.7 or later.
	const query = `SELECT VERSION(), @@server_id, @@log_bin, @@sync_binlog = 1
		/*!80000 , @@server_uuid, @@gtid_mode = 'ON', @@GLOBAL.gtid_executed */ /*M! , @@server_id, TRUE, @@gtid_binlog_state */`
	var s logServer
	columns := []any{&s.version, &s.id, &s.logs, &s.syncs, &s.identity, &s.gtids, &s.executed}
	err := forEachRow(ctx, q, query, columns, func() error { return nil })
	s.mariaDB = strings.Contains(s.version, "MariaDB")
	return s, err
}

// requireOrderedLog refuses a server whose transactions need not become visible in the order of its binlog.
func (s logServer) requireOrderedLog(ctx context.Context, q mysqldb.Querier) error {
	if !s.logs {
		return errNoBinlog
	}
	if s.mariaDB {
		return nil
	}
	ordered, err := queryStrings(ctx, q, "SELECT @@binlog_order_commits")
	if err != nil {
		return err
	}
	if !slices.Contains(ordered, "1") {
		return errors.New("the source may commit in another order than it logs; run SET PERSIST binlog_order_commits = ON")
	}
	return nil
}

// binlogEnd returns the end of the binlog. The last transactions before it may not be visible yet.
func binlogEnd(ctx context.Context, q mysqldb.Querier) (binlogPoint, error) {
	points, err := queryPoints(ctx, q, "SHOW /*!80000 BINARY LOG */ /*M! MASTER */ STATUS")
	if err != nil {
		return binlogPoint{}, err
	}
	if len(points) == 0 {
		return binlogPoint{}, errNoBinlog
	}
	return points[0], nil
}

// listBinlogs returns the end of each file, oldest first.
func listBinlogs(ctx context.Context, q mysqldb.Querier) ([]binlogPoint, error) {
	return queryPoints(ctx, q, "SHOW BINARY LOGS")
}

// queryPoints reads a file and a position from the first two columns. The others differ from server to server.
func queryPoints(ctx context.Context, q mysqldb.Querier, query string) (points []binlogPoint, err error) {
	rows, err := q.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var point binlogPoint
	destinations := []any{&point.File, &point.Pos}
	for len(destinations) < len(columns) {
		destinations = append(destinations, new(sql.RawBytes))
	}
	for rows.Next() {
		if err := rows.Scan(destinations...); err != nil {
			return nil, err
		}
		points = append(points, point)
	}
	return points, rows.Err()
}

// originGTIDs returns the GTIDs of the transactions before a visible point. MySQL's may include later ones that are visible too.
func (s logServer) originGTIDs(ctx context.Context, q *sql.DB, point binlogPoint) (string, error) {
	if s.mariaDB {
		gtids, err := mariaGTIDsAt(ctx, q, point)
		return gtids.String, err
	}
	now, err := describeLogServer(ctx, q)
	if err != nil || !now.gtids {
		return "", err
	}
	return now.executed, nil
}

// mariaGTIDsAt returns each domain's last GTID before a point. It returns NULL if no event begins there,
// or if an earlier one in the file is larger than max_allowed_packet.
func mariaGTIDsAt(ctx context.Context, q *sql.DB, point binlogPoint) (gtids sql.NullString, err error) {
	err = q.QueryRowContext(ctx, "SELECT BINLOG_GTID_POS(?, ?)", point.File, point.Pos).Scan(&gtids)
	return gtids, err
}

// dumpMode is how the server is told where to begin.
type dumpMode int

const (
	fromFile dumpMode = iota
	fromGTIDs
)

// resumeMode decides how to go on from a position, or returns ErrLogLost. GTIDs alone prove nothing on the server that
// they were read from, because it issues the same ones again after a reset.
func (s logServer) resumeMode(ctx context.Context, q *sql.DB, p binlogPosition) (dumpMode, error) {
	if p.Server != s.identity {
		if !s.hasExecuted(p.GTIDs) || p.Begun != "" && !s.hasExecuted(p.Begun) {
			return 0, fmt.Errorf("%w: another server has the source's address, and no GTIDs show that it has the same transactions",
				source.ErrLogLost)
		}
		return fromGTIDs, nil
	}
	files, err := listBinlogs(ctx, q)
	if err != nil {
		return 0, err
	}
	if len(files) > 0 && files[0].File != p.File && files[0].offset() > p.offset() {
		return fromGTIDs, s.requireNonePurged(ctx, q, p, files[0].File)
	}
	reset := fmt.Errorf("%w: the binlog was reset, or the server was restored", source.ErrLogLost)
	if !slices.ContainsFunc(files, func(end binlogPoint) bool { return end.File == p.File && end.Pos >= p.Pos }) {
		return 0, reset
	}
	if !s.mariaDB {
		return fromFile, nil
	}
	gtids, err := mariaGTIDsAt(ctx, q, p.binlogPoint)
	if err != nil {
		return 0, err
	}
	// Without GTIDs to compare, the file's time of creation still shows a reset, as on MySQL.
	if gtids.Valid && !s.sameGTIDs(gtids.String, p.GTIDs) {
		return 0, reset
	}
	return fromFile, nil
}

// requireNonePurged returns ErrLogLost unless the oldest file begins with the transaction that follows a position.
func (s logServer) requireNonePurged(ctx context.Context, q *sql.DB, p binlogPosition, oldest string) (err error) {
	var purged sql.NullString
	if s.mariaDB {
		purged, err = mariaGTIDsAt(ctx, q, binlogPoint{File: oldest, Pos: firstEventPos})
	} else {
		err = q.QueryRowContext(ctx, "SELECT @@GLOBAL.gtid_purged").Scan(&purged)
	}
	if err != nil {
		return err
	}
	if !s.hasExecuted(p.GTIDs) || !s.sameGTIDs(purged.String, p.GTIDs) {
		return fmt.Errorf("%w: %s was purged", source.ErrLogLost, p.File)
	}
	return nil
}

func (s logServer) flavor() string {
	if s.mariaDB {
		return gomysql.MariaDBFlavor
	}
	return gomysql.MySQLFlavor
}

func (s logServer) sameGTIDs(a, b string) bool {
	first, firstErr := gomysql.ParseGTIDSet(s.flavor(), a)
	second, secondErr := gomysql.ParseGTIDSet(s.flavor(), b)
	return firstErr == nil && secondErr == nil && first.Equal(second)
}

// hasExecuted reports whether there are GTIDs, and the server has them all.
func (s logServer) hasExecuted(gtids string) bool {
	if !s.gtids || gtids == "" {
		return false
	}
	if !s.mariaDB {
		executed, executedErr := gomysql.ParseMysqlGTIDSet(s.executed)
		wanted, wantedErr := gomysql.ParseMysqlGTIDSet(gtids)
		return executedErr == nil && wantedErr == nil && executed.Contain(wanted)
	}
	logged := parseMariaGTIDs(s.executed)
	wanted := parseMariaGTIDs(gtids)
	for _, w := range wanted {
		covers := func(g gomysql.MariadbGTID) bool {
			return g.DomainID == w.DomainID && g.ServerID == w.ServerID && g.SequenceNumber >= w.SequenceNumber
		}
		if !slices.ContainsFunc(logged, covers) {
			return false
		}
	}
	return len(wanted) > 0
}

// parseMariaGTIDs returns nothing for a list that is empty or not MariaDB's.
func parseMariaGTIDs(list string) (gtids []gomysql.MariadbGTID) {
	for text := range strings.SplitSeq(list, ",") {
		gtid, err := gomysql.ParseMariadbGTID(strings.TrimSpace(text))
		if err != nil || text == "" {
			return nil
		}
		gtids = append(gtids, *gtid)
	}
	return gtids
}
