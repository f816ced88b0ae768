//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// engine is the SQL that differs between sources.
type engine struct {
	tables string // pupil with its first rows, and seen
	swap   string // replaces pupil by a copy that lacks some rows
	begin  string // a transaction that waits at most 2 s for a lock
	rekey  string // formats a new id, a serial and an old id, and does nothing if the new id is taken
	insert string // formats a row's values, and does nothing if its id is taken
	notice string // emits events that are due in 2, 8 and 30 s
}

var postgreSQL = &engine{
	tables: tables + fmt.Sprintf(`INSERT INTO pupil VALUES (0, 'north', 0, 0);
		INSERT INTO pupil SELECT n, (ARRAY['north', 'south'])[1 + n %% 2], n %% %d, 0
			FROM generate_series(1, %d) n WHERE n %% 5 > 0`, schools, pupils),
	swap: `CREATE TABLE fresh (LIKE pupil INCLUDING ALL); INSERT INTO fresh SELECT * FROM pupil WHERE id % 7 <> 1;
		DROP TABLE pupil; ALTER TABLE fresh RENAME TO pupil;
		CREATE TRIGGER see AFTER INSERT OR UPDATE ON pupil FOR EACH ROW EXECUTE FUNCTION see();`,
	begin:  `BEGIN; SET LOCAL lock_timeout = '2s'`,
	rekey:  `UPDATE pupil SET id = %d, serial = %d WHERE id = %d AND NOT EXISTS (SELECT FROM pupil WHERE id = %[1]d)`,
	insert: `INSERT INTO pupil VALUES (%d, '%s', %d, %d) ON CONFLICT DO NOTHING`,
	notice: `SELECT tidings.emit('notice', 'north', '{}', deliver_at => now() + n * interval '1s') FROM unnest(ARRAY[2, 8, 30]) n`,
}

const mariaDBHistory = `
CREATE TRIGGER see_insert AFTER INSERT ON pupil FOR EACH ROW INSERT INTO seen VALUES (NEW.id, NEW.region, NEW.school, NEW.serial);
CREATE TRIGGER see_update AFTER UPDATE ON pupil FOR EACH ROW INSERT INTO seen VALUES (NEW.id, NEW.region, NEW.school, NEW.serial);`

var mariaDB = &engine{
	tables: `CREATE TABLE pupil (id int PRIMARY KEY, region varchar(9) NOT NULL, school int NOT NULL, serial bigint NOT NULL);
		CREATE TABLE seen AS SELECT * FROM pupil;` + mariaDBHistory + fmt.Sprintf(`INSERT INTO pupil VALUES (0, 'north', 0, 0);
		INSERT INTO pupil SELECT seq, ELT(1 + seq %% 2, 'north', 'south'), seq %% %d, 0
			FROM seq_1_to_%d WHERE seq %% 5 > 0`, schools, pupils),
	swap: `CREATE TABLE fresh LIKE pupil; INSERT INTO fresh SELECT * FROM pupil WHERE id % 7 <> 1;
		RENAME TABLE pupil TO stale, fresh TO pupil; DROP TABLE stale;` + mariaDBHistory,
	// At the default level, writers that share no row would wait for each other's gap locks.
	begin:  `SET innodb_lock_wait_timeout = 2, lock_wait_timeout = 2; SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN`,
	rekey:  `UPDATE IGNORE pupil SET id = %d, serial = %d WHERE id = %d`,
	insert: `INSERT IGNORE INTO pupil VALUES (%d, '%s', %d, %d)`,
	notice: `SELECT tidings_emit('notice', 'north', '{}', UTC_TIMESTAMP() + INTERVAL seq SECOND, NULL)
		FROM seq_1_to_30 WHERE seq IN (2, 8, 30)`,
}

// chosenSource starts a server of $ENGINE, and returns a database on it.
func chosenSource(t *testing.T) (*engine, *testenv.DB, *localserver.Process) {
	name := cmp.Or(os.Getenv("ENGINE"), "postgresql")
	require.Contains(t, []string{"postgresql", "mariadb"}, name, "ENGINE")
	if name == "mariadb" {
		server := testenv.PrivateMySQLServer(t, localserver.StartMariaDB)
		return mariaDB, server.Database(t), server.Process
	}
	server := testenv.PrivatePostgres(t)
	return postgreSQL, server.Database(t), server.Process
}

// chosenCapture returns $CAPTURE.
func chosenCapture(t *testing.T) config.Capture {
	capture := cmp.Or(config.Capture(os.Getenv("CAPTURE")), config.CaptureTriggers)
	require.Contains(t, []config.Capture{config.CaptureTriggers, config.CaptureLog}, capture, "CAPTURE")
	return capture
}

// withCapture returns a hub's file with a kind of capture.
func withCapture(file string, capture config.Capture) string {
	if capture != config.CaptureLog {
		return file
	}
	return strings.Replace(file, "\nhub:", "\nhub:\n  capture: log", 1)
}
