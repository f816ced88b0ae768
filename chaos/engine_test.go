//go:build unix

package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// engine is the SQL that differs between databases. One that cannot be a source has only tables.
type engine struct {
	tables   string // pupil, and seen, which gets every state that pupil has had
	swap     string // replaces pupil by a copy that lacks some rows
	begin    string // a transaction that waits at most 2 s for a lock
	rekey    string // formats a table, a new id, a serial and an old id, and does nothing if the new id is taken
	insert   string // formats a table and its rows, and skips those whose id is taken
	emit     string // the function
	soon     string // a second from now
	resetLog string // empty without a binlog
}

const (
	pupilTable = `CREATE TABLE pupil (id int PRIMARY KEY, region varchar(9) NOT NULL, school int NOT NULL, serial bigint NOT NULL);`
	seenTable  = `CREATE TABLE seen (n %s, id int, region varchar(9), school int, serial bigint);`
	see        = `INSERT INTO seen (id, region, school, serial) VALUES (NEW.id, NEW.region, NEW.school, NEW.serial);`

	postgresHistory = `CREATE TRIGGER see AFTER INSERT OR UPDATE ON pupil FOR EACH ROW EXECUTE FUNCTION see();`
	mysqlHistory    = `CREATE TRIGGER see_insert AFTER INSERT ON pupil FOR EACH ROW ` + see +
		`CREATE TRIGGER see_update AFTER UPDATE ON pupil FOR EACH ROW ` + see
	sqliteHistory = `CREATE TRIGGER see_insert AFTER INSERT ON pupil BEGIN ` + see + ` END;
		CREATE TRIGGER see_update AFTER UPDATE ON pupil BEGIN ` + see + ` END;`
)

var (
	postgreSQL = &engine{
		tables: pupilTable + fmt.Sprintf(seenTable, "bigserial") +
			`CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS 'BEGIN ` + see + ` RETURN NULL; END';` +
			postgresHistory,
		swap: `CREATE TABLE fresh (LIKE pupil INCLUDING ALL); INSERT INTO fresh SELECT * FROM pupil WHERE id % 7 <> 1;
			DROP TABLE pupil; ALTER TABLE fresh RENAME TO pupil;` + postgresHistory,
		begin:  `BEGIN; SET LOCAL lock_timeout = '2s'`,
		rekey:  `UPDATE %s SET id = %d, serial = %d WHERE id = %d AND NOT EXISTS (SELECT FROM %[1]s WHERE id = %[2]d)`,
		insert: `INSERT INTO %s %s ON CONFLICT DO NOTHING`,
		emit:   `tidings.emit`,
		soon:   `now() + interval '1s'`,
	}
	mariaDB = mysqlEngine(`RESET MASTER`)
	mySQL   = mysqlEngine(`RESET BINARY LOGS AND GTIDS`)
	sqlite  = &engine{tables: pupilTable + fmt.Sprintf(seenTable, "INTEGER PRIMARY KEY") + sqliteHistory}
)

func mysqlEngine(resetLog string) *engine {
	return &engine{
		tables: pupilTable + fmt.Sprintf(seenTable, "bigint AUTO_INCREMENT PRIMARY KEY") + mysqlHistory,
		swap: `CREATE TABLE fresh LIKE pupil; INSERT INTO fresh SELECT * FROM pupil WHERE id % 7 <> 1;
			RENAME TABLE pupil TO stale, fresh TO pupil; DROP TABLE stale;` + mysqlHistory,
		// At the default level, writers that share no row would wait for each other's gap locks.
		begin:    `SET innodb_lock_wait_timeout = 2, lock_wait_timeout = 2; SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN`,
		rekey:    `UPDATE IGNORE %s SET id = %d, serial = %d WHERE id = %d`,
		insert:   `INSERT IGNORE INTO %s %s`,
		emit:     `tidings_emit`,
		soon:     `UTC_TIMESTAMP(6) + INTERVAL 1 SECOND`,
		resetLog: resetLog,
	}
}

func (e *engine) hasBinlog() bool { return e.resetLog != "" }

// firstPupils inserts the probe's row, and four of every five others.
func firstPupils() string {
	rows := []string{`(0, 'north', 0, 0)`}
	for id := 1; id <= pupils; id++ {
		if id%5 > 0 {
			rows = append(rows, fmt.Sprintf(`(%d, '%s', %d, 0)`, id, regions[id%2], id%schools))
		}
	}
	return `INSERT INTO pupil VALUES ` + strings.Join(rows, ", ")
}

// sqlServer is a server that one test may break.
type sqlServer struct {
	engine   *engine
	process  *localserver.Process
	database func(testing.TB) *testenv.DB
}

var sqlServers = []string{"postgresql", "mariadb", "mysql"}

func startSQLServer(t *testing.T, name string) sqlServer {
	if name == "postgresql" {
		server := testenv.PrivatePostgres(t)
		return sqlServer{engine: postgreSQL, process: server.Process, database: server.Database}
	}
	e, start := mariaDB, localserver.StartMariaDB
	if name == "mysql" {
		e, start = mySQL, localserver.StartMySQL
	}
	server := testenv.PrivateMySQLServer(t, start)
	return sqlServer{engine: e, process: server.Process, database: server.Database}
}

// withCapture returns a hub's file with a kind of capture.
func withCapture(file string, capture config.Capture) string {
	if capture != config.CaptureLog {
		return file
	}
	return strings.Replace(file, "\nhub:", "\nhub:\n  capture: log", 1)
}
