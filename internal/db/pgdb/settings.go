package pgdb

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// pin gives every setting that could change what a statement does its usual value, until the transaction ends.
// Nothing is left on the connection, which a pooler may hand to the application next.
//
// Three settings are only partly reset. The search path must still find the user's tables, so it changes only if it is empty
// or could hide pg_catalog. synchronous_commit changes only if it is off. session_replication_role is reset only for a
// superuser, since nobody else may, and not if the URL sets it.
//
// JIT is off because the planner overrates small tables that were never analyzed, and then compiles each query for seconds.
const pin = `SELECT pg_catalog.set_config(name, value, true) FROM (VALUES
	('statement_timeout', '0'), ('lock_timeout', '0'), ('idle_in_transaction_session_timeout', '0'),
	('transaction_timeout', '0'), ('TimeZone', 'UTC'), ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'),
	('extra_float_digits', '3'), ('bytea_output', 'hex'), ('lc_monetary', 'C'), ('xmlbinary', 'base64'), ('xmloption', 'content'),
	('standard_conforming_strings', 'on'), ('array_nulls', 'on'), ('transform_null_equals', 'off'),
	('quote_all_identifiers', 'off'), ('row_security', 'on'), ('gin_fuzzy_search_limit', '0'), ('exit_on_error', 'off'),
	('jit', 'off'),
	('search_path', CASE
		WHEN current_schema IS NULL THEN 'public'
		WHEN pg_catalog.array_position(pg_catalog.current_schemas(false), 'pg_catalog') IS NOT NULL THEN ` + pathWithoutCatalog + ` END),
	('synchronous_commit', CASE pg_catalog.current_setting('synchronous_commit') WHEN 'off' THEN 'on' END),
	('session_replication_role', CASE pg_catalog.current_setting('session_replication_role') WHEN 'replica' THEN (
		SELECT 'origin' FROM pg_catalog.pg_settings
		WHERE name = 'session_replication_role' AND source <> 'client' AND pg_catalog.current_setting('is_superuser') = 'on') END)
) pinned(name, value) WHERE pg_catalog.current_setting(name, true) <> value`

// The server searches pg_catalog first when the path does not name it.
const pathWithoutCatalog = `coalesce((SELECT pg_catalog.string_agg(pg_catalog.quote_ident(s), ',')
	FROM pg_catalog.unnest(pg_catalog.current_schemas(false)) s WHERE s <> 'pg_catalog'), 'public')`

// These begin a transaction that no setting of the server, the database or the role affects. They are for
// pgx.TxOptions.BeginQuery, and have no final semicolon, so that a caller can add settings of its own.
const (
	BeginWrite         = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; " + pin
	BeginRead          = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; " + pin
	BeginSnapshotWrite = "BEGIN ISOLATION LEVEL REPEATABLE READ READ WRITE; " + pin
	BeginSnapshotRead  = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; " + pin
)

// batchPrelude does for the implicit transaction of a batch what BeginWrite does. The first two settings last for one
// transaction by nature, and SET TRANSACTION would log a warning here.
var batchPrelude = []string{"SET transaction_isolation = 'read committed'", "SET transaction_read_only = off", pin}

// setUpSession sets up what lasts for a whole session. It does nothing behind a pooler, which announces a process id of its own.
//
// It stops the server from closing a connection that waits in the pool. And it prepares pin, which goes before
// every lone statement and takes longer to plan than most of them take to run.
func setUpSession(ctx context.Context, conn *pgx.Conn) error {
	const keep = `SELECT CASE WHEN pg_catalog.current_setting('idle_session_timeout', true) <> '0'
		THEN pg_catalog.set_config('idle_session_timeout', '0', false) END WHERE pg_catalog.pg_backend_pid() = $1::int8`
	direct, err := conn.Exec(ctx, keep, pgx.QueryExecModeExec, int64(conn.PgConn().PID()))
	if err != nil || direct.RowsAffected() == 0 {
		return err
	}
	_, err = conn.Prepare(ctx, pin, pin) // pgx finds it by its text
	return err
}
