package mysql_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const pupils = `CREATE TABLE pupil (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(5) UNIQUE, born DATE, seen TIMESTAMP NULL,
	score FLOAT, rversion BIGINT) AUTO_INCREMENT = 100;
	CREATE TABLE mark (id INT AUTO_INCREMENT PRIMARY KEY, pupil INT) AUTO_INCREMENT = 500;
	CREATE TABLE club (id INT PRIMARY KEY);
	CREATE TABLE team (id INT PRIMARY KEY, club INT, FOREIGN KEY (club) REFERENCES club (id) ON DELETE CASCADE ON UPDATE CASCADE);
	CREATE TABLE player (team INT, no INT, PRIMARY KEY (team, no),
		FOREIGN KEY (team) REFERENCES team (id) ON DELETE CASCADE ON UPDATE CASCADE);
	INSERT INTO club VALUES (1), (2), (3), (4), (5), (6), (7), (8);
	INSERT INTO team SELECT id, id FROM club;
	INSERT INTO player SELECT id, 1 FROM team;`

// application is what a session does. EMIT stands for a call of tidings_emit, or for a constant.
var application = []string{
	"SET @mine = 7, time_zone = '+08:00', sql_mode = 'TRADITIONAL'",
	"INSERT INTO pupil (name) VALUES ('a')",
	"INSERT INTO mark (pupil) VALUES (LAST_INSERT_ID())",
	"INSERT INTO pupil (name, seen, score) VALUES ('b', '2024-01-01', 0.1), ('c', NULL, 1e30)",
	"INSERT INTO pupil (id, name) VALUES (7, 'd')",
	"INSERT INTO pupil (name) VALUES ('a')",
	"INSERT INTO pupil (name) VALUES ('too long')",
	"INSERT IGNORE INTO pupil (name) VALUES ('a'), ('too long')",
	"INSERT INTO pupil (name) VALUES ('a') ON DUPLICATE KEY UPDATE score = 2, id = LAST_INSERT_ID(id)",
	"REPLACE INTO pupil (id, name) VALUES (7, 'e')",
	"UPDATE pupil SET score = 3",
	"UPDATE mark SET pupil = pupil",
	"UPDATE pupil JOIN mark ON mark.pupil = pupil.id SET score = 4, mark.pupil = 7",
	"SET sql_mode = 'ALLOW_INVALID_DATES', sql_select_limit = 1, sql_safe_updates = 1",
	"UPDATE pupil SET born = '2024-02-31', seen = 0, name = 'longer' WHERE id = 7",
	"BEGIN",
	"INSERT INTO pupil (name) VALUES ('f')",
	"SAVEPOINT before_emit",
	"DO EMIT",
	"SET @length = LENGTH(EMIT)",
	"INSERT INTO mark (pupil) VALUES (LENGTH(EMIT))",
	"ROLLBACK TO before_emit",
	"COMMIT",
	"SET sql_safe_updates = 0",
	"LOCK TABLES pupil WRITE",
	"UPDATE pupil SET id = id + 1000",
	"UNLOCK TABLES",
	"XA START 'DATABASE'",
	"DELETE FROM pupil WHERE name = 'f'",
	"XA END 'DATABASE'; XA PREPARE 'DATABASE'; XA COMMIT 'DATABASE'",
	"CREATE TRIGGER renumber AFTER UPDATE ON player FOR EACH ROW UPDATE club SET id = id + 100 WHERE id = NEW.team",
	"UPDATE player SET no = 2 WHERE team = 8",
	"UPDATE team SET id = 11 WHERE id = 1",
	"DELETE FROM club WHERE id = 1",
	"REPLACE INTO club VALUES (2)",
	"DELETE club FROM club JOIN team ON team.club = club.id JOIN player ON player.team = team.id WHERE club.id = 3",
	"UPDATE IGNORE team SET id = 5 WHERE id = 4",
	"LOCK TABLES club WRITE",
	"DELETE FROM club WHERE id = 4",
	"UNLOCK TABLES",
	"ALTER TABLE player RENAME COLUMN no TO shirt",
	"DELETE FROM club WHERE id = 5",
	"RENAME TABLE team TO squad",
	"DELETE FROM club WHERE id = 6",
	"DROP TABLE player",
	"UPDATE squad SET id = 17 WHERE id = 7",
	"DELETE FROM club WHERE id = 7",
	"ALTER TABLE pupil DROP born, DROP rversion", // the triggers' handlers run from here on
	"INSERT INTO pupil (name) VALUES ('g')",
	"UPDATE pupil SET score = 5",
	"DELETE FROM pupil",
}

// observe returns what a session can learn of itself after each statement. It uses the driver as an application does.
func observe(t *testing.T, db *testenv.DB, emit string) (seen []string) {
	cfg, err := mysqldb.Config(db.URL)
	require.NoError(t, err)
	cfg.MultiStatements = true
	pool, err := sql.Open("mysql", cfg.FormatDSN())
	require.NoError(t, err)
	defer func() { _ = pool.Close() }()
	pool.SetMaxOpenConns(1)
	const state = `SELECT CONCAT_WS('|', ROW_COUNT(), @@warning_count, @@error_count, LAST_INSERT_ID(), FOUND_ROWS(), @mine, @length,
		@@sql_mode, @@time_zone, @@collation_connection, @@autocommit, @@foreign_key_checks, CURRENT_USER())
		FROM (SELECT 1 UNION SELECT 2) two`
	for _, statement := range application {
		result, err := pool.ExecContext(t.Context(), strings.NewReplacer("EMIT", emit, "DATABASE", db.Name).Replace(statement))
		answer := fmt.Sprint("error ", mysqldb.Code(err))
		if err == nil {
			id, _ := result.LastInsertId() // the driver has both from the OK packet
			rows, _ := result.RowsAffected()
			answer = fmt.Sprint("id ", id, " rows ", rows)
		}
		var after string
		require.NoError(t, pool.QueryRowContext(t.Context(), state).Scan(&after), statement)
		seen = append(seen, statement+": "+answer+": "+after)
	}
	var variables string
	require.NoError(t, pool.QueryRowContext(t.Context(), `SELECT GROUP_CONCAT(variable_name ORDER BY 1) FROM
		/*M! information_schema.user_variables WHERE */
		/*!80000 performance_schema.user_variables_by_thread WHERE thread_id = PS_CURRENT_THREAD_ID() AND */
		variable_value IS NOT NULL`).Scan(&variables))
	return append(seen, variables)
}

func TestApplicationCannotTellThatItIsCaptured(t *testing.T) {
	t.Parallel()
	for name, database := range servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			plain, captured := database(t), newRig(t, database(t))
			plain.Exec(pupils)
			captured.Exec(pupils)
			captured.install(notice, whole("player"), config.Entity{
				Name: "pupil", Table: "pupil", RVersion: "rversion", Critical: []string{"name", "seen"},
				Content: []string{"name", "born", "seen", "score"}, Watch: []config.Watch{{Table: "mark", Key: []string{"pupil"}}},
			})
			want := observe(t, plain, "REPEAT('0', 36)")
			assert.Contains(t, want[1], "id 100 rows 1")
			assert.Equal(t, want, observe(t, captured.DB, `tidings_emit('notice', '5101', '{"a": 1}', '2099-01-01', 'key')`))
			assert.Greater(t, len(captured.changes()), 30)
		})
	}
}
