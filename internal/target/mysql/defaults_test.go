package mysql_test

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/mysql"
)

// carelessDefaults stand for a server's global settings. As its init_connect, they spare root.
const carelessDefaults = `SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ ONLY;
	SET NAMES latin1, time_zone = '+08:00', autocommit = 0, completion_type = 'CHAIN', sql_safe_updates = 1, sql_select_limit = 1,
	max_join_size = 1, sql_auto_is_null = 1, foreign_key_checks = 0, unique_checks = 0, explicit_defaults_for_timestamp = 0,
	lc_messages = 'de_DE', sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH'`

// openCarelessly opens a target through an account that starts each session with carelessDefaults.
func openCarelessly(t *testing.T, root config.URL) (target.Target, error) {
	db, err := mysqldb.Open(root)
	require.NoError(t, err)
	defer func() { _ = db.Close() }()
	address, err := url.Parse(string(root))
	require.NoError(t, err)
	name := address.Path[1:]
	for _, statement := range []string{
		"SET GLOBAL init_connect = " + mysqldb.Literal(carelessDefaults),
		"CREATE USER IF NOT EXISTS " + name + "@'127.0.0.1'",
		"GRANT ALL ON " + name + ".* TO " + name + "@'127.0.0.1'",
	} {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	address.User = url.User(name)
	return mysql.New(config.URL(address.String()))
}
