package mysql_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// carelessDefaults reach only the hub's sessions, since init_connect spares root.
const carelessDefaults = `SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED, READ ONLY;
	SET NAMES latin1, time_zone = '+08:00', autocommit = 0, completion_type = 'RELEASE', sql_safe_updates = 1, sql_select_limit = 1,
	max_join_size = 1, sql_auto_is_null = 1, sql_quote_show_create = 0, group_concat_max_len = 4, div_precision_increment = 0,
	lc_messages = 'de_DE', lc_time_names = 'de_DE', max_sort_length = 64, sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH'
	/*!80000 , max_execution_time = 500 */ /*M! , max_statement_time = 0.5 */`

func TestServerDefaultsChangeNothing(t *testing.T) {
	inTurn(t, func(t *testing.T, r *rig) {
		r.Exec(families + "SET GLOBAL init_connect = " + mysqldb.Literal(carelessDefaults))
		defer r.Exec("SET GLOBAL init_connect = ''")
		r.Exec("/*!80000 SET GLOBAL sql_require_primary_key = 1 */")
		defer r.Exec("/*!80000 SET GLOBAL sql_require_primary_key = 0 */")
		r.connect(r.user("hub", "ALL ON "+r.Name+".*"))
		r.install(kid, notice)
		r.live()

		r.Exec(`CREATE TABLE day (id CHAR(99) PRIMARY KEY, at TIMESTAMP NULL); SET time_zone = '+00:00';
			INSERT INTO day VALUES (CONCAT(REPEAT('林', 70), 'b'), '2024-03-05 10:00:00'), (CONCAT(REPEAT('林', 70), 'a'), NULL)`)
		r.install(config.Entity{Name: "day", Table: "day", Query: "SELECT id, at, 1 / 4 q, MONTHNAME(at) m, SLEEP(0.51) s FROM day"})
		long := strings.Repeat("林", 70)
		assert.Equal(t, []string{long + "a|NULL|0.2500|NULL|0", long + "b|2024-03-05T10:00:00Z|0.2500|March|0"}, r.load())

		r.Session().Exec("BEGIN; INSERT INTO day VALUES ('uncommitted', NULL)")
		backlog, err := r.source.Backlog(t.Context(), r.position, 5)
		require.NoError(t, err)
		assert.Zero(t, backlog.Changes)
	})
}

// A proxy that splits reads from writes keeps a query on the primary only inside a read-write transaction.
func TestEveryReadWouldReachThePrimary(t *testing.T) {
	r := newRig(t, testenv.MariaDB(t))
	r.Exec(families + "SET GLOBAL log_output = 'TABLE', GLOBAL general_log = 1")
	defer r.Exec("SET GLOBAL general_log = 0")
	r.connect(r.user("hub", "ALL ON "+r.Name+".*"))
	r.install(kid, notice)
	r.live()

	inTransaction, reads := map[string]bool{}, 0
	log := r.Text(`SELECT thread_id, REPLACE(argument, '\n', ' ') FROM mysql.general_log WHERE user_host LIKE 'hub\_` + r.Name + `%'`)
	for line := range strings.SplitSeq(log, "\n") {
		thread, statement, _ := strings.Cut(line, "|")
		statement = strings.TrimSpace(statement)
		switch verb, _, _ := strings.Cut(statement, " "); {
		case verb == "START", verb == "COMMIT", verb == "ROLLBACK":
			inTransaction[thread] = statement == "START TRANSACTION"
		case statement == "SELECT @@max_allowed_packet", statement == "SELECT VERSION()": // any server may answer
		case verb == "SELECT", verb == "SHOW", verb == "WITH":
			reads++
			assert.True(t, inTransaction[thread], statement)
		}
	}
	assert.Greater(t, reads, 20)
}
