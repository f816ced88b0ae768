//go:build unix

package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// engine opens an empty database, and writes one out as statements that its server runs as they are.
type engine struct {
	open func(testing.TB) *testenv.DB
	dump func(*testing.T, *testenv.DB) string
}

var (
	postgresEngine = engine{testenv.Postgres, dumpPostgres}
	mariaDBEngine  = engine{testenv.MariaDB, dumpMariaDB}
	sqliteEngine   = engine{testenv.SQLite, dumpSQLite}
)

var psqlCommand = regexp.MustCompile(`(?m)^\\(un)?restrict .*$`)

func dumpPostgres(t *testing.T, db *testenv.DB) string {
	program, err := localserver.Program("pg_dump")
	require.NoError(t, err)
	script, err := exec.CommandContext(t.Context(), program, "--inserts", "--dbname="+string(db.URL)).Output()
	require.NoError(t, err)
	return psqlCommand.ReplaceAllString(string(script), "")
}

func dumpMariaDB(_ *testing.T, db *testenv.DB) string {
	var script []string
	for table := range strings.FieldsSeq(db.Text(`SHOW TABLES`)) {
		_, create, _ := strings.Cut(db.Text(`SHOW CREATE TABLE `+table), "|")
		values := db.Text(`SELECT GROUP_CONCAT('COALESCE(CONCAT("UNHEX(''", HEX(CAST(', CHAR(96), column_name,
			CHAR(96), ' AS BINARY)), "'')"), "NULL")' ORDER BY ordinal_position)
			FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = '` + table + `'`)
		script = append(script, create+";",
			db.Text(fmt.Sprintf(`SELECT CONCAT('INSERT INTO %[1]s VALUES (', CONCAT_WS(', ', %s), ');') FROM %[1]s`, table, values)))
	}
	return strings.Join(append(script, db.Text(`
		SELECT CONCAT_WS(' ', 'CREATE TRIGGER', trigger_name, action_timing, event_manipulation, 'ON', event_object_table,
			'FOR EACH ROW', CONCAT(action_statement, ';'))
		FROM information_schema.triggers WHERE trigger_schema = DATABASE()`)), "\n")
}

func dumpSQLite(_ *testing.T, db *testenv.DB) string {
	script := []string{db.Text(`SELECT sql || ';' FROM sqlite_schema WHERE sql IS NOT NULL`)}
	for table := range strings.FieldsSeq(db.Text(`SELECT name FROM sqlite_schema WHERE type = 'table'`)) {
		values := db.Text(`SELECT group_concat('quote(' || name || ')') FROM pragma_table_info('` + table + `')`)
		script = append(script,
			db.Text(fmt.Sprintf(`SELECT 'INSERT INTO %[1]s VALUES (' || concat_ws(', ', %s) || ');' FROM %[1]s`, table, values)))
	}
	return strings.Join(script, "\n")
}
