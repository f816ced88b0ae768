package mysqldb

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
)

// pinnedSettings gives a session the settings that tidings' statements are written for, whatever the server's defaults and its
// init_connect say. None needs a privilege. Only MySQL runs /*!80000 */, and only MariaDB /*M! */.
var pinnedSettings = []string{
	`SET autocommit = 1, completion_type = 'NO_CHAIN', innodb_lock_wait_timeout = 50, foreign_key_checks = 1, unique_checks = 1,
		sql_safe_updates = 0, sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_auto_is_null = 0,
		sql_quote_show_create = 1, lc_messages = 'en_US', lc_time_names = 'en_US', default_week_format = 0,
		div_precision_increment = 4, group_concat_max_len = 67108864, max_sort_length = 3072,
		net_read_timeout = 30, net_write_timeout = 60
		/*!80000 , max_execution_time = 0, explicit_defaults_for_timestamp = 1 */
		/*!80030 , show_gipk_in_create_table_and_information_schema = 1 */
		/*M! , max_statement_time = 0, default_regex_flags = '', system_versioning_asof = DEFAULT,
			idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0, idle_write_transaction_timeout = 0 */
		/*M!101000 , explicit_defaults_for_timestamp = 1 */`,
	"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ WRITE",
}

// connector makes sessions. Its errors say which server they are about, which the driver's do not.
type connector struct {
	driver.Connector
	name string
}

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", c.name, err)
	}
	s := &session{driverConn: conn.(driverConn)}
	if err := s.setUp(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("connecting to %s: %w", c.name, err)
	}
	return s, nil
}

// driverConn is what the driver's connections can do.
type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

// session is a connection that runs every query in a read-write transaction. A proxy that splits reads from writes sends any
// other query to a replica, whose lag would look like a restore.
type session struct {
	driverConn
	inTransaction bool
}

// setUp pins the settings first, since the server's default time limit may end any query. A server that is too old may
// refuse them, and its version is then the better error.
func (s *session) setUp(ctx context.Context) error {
	pinErr := s.pinSettings(ctx)
	version, err := s.version(ctx)
	if err != nil {
		return cmp.Or(pinErr, err)
	}
	return cmp.Or(checkVersion(version), pinErr)
}

func (s *session) pinSettings(ctx context.Context) error {
	for _, statement := range pinnedSettings {
		if _, err := s.driverConn.ExecContext(ctx, statement, nil); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) version(ctx context.Context) (string, error) {
	rows, err := s.driverConn.QueryContext(ctx, "SELECT VERSION()", nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = rows.Close() }()
	row := make([]driver.Value, 1)
	if err := rows.Next(row); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s", row[0]), nil
}

// checkVersion refuses a server without SKIP LOCKED, or without a binary collation in which trailing spaces count.
func checkVersion(version string) error {
	oldest := []int{8, 0, 17}
	if strings.Contains(version, "MariaDB") {
		oldest = []int{10, 6, 0}
		version = strings.TrimPrefix(version, "5.5.5-") // which a proxy may copy from the server's greeting
	}
	found := make([]int, 3)
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &found[0], &found[1], &found[2]) // a part that is no number counts as 0
	if slices.Compare(found, oldest) < 0 {
		return fmt.Errorf("the server's version is %s; upgrade it to MySQL 8.0.17 or MariaDB 10.6, or later", version)
	}
	return nil
}

// ExecContext tracks a transaction that its caller begins or ends in SQL.
func (s *session) ExecContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	result, err := s.driverConn.ExecContext(ctx, statement, args)
	switch {
	case statement == "BEGIN", strings.HasPrefix(statement, "START TRANSACTION"):
		s.inTransaction = err == nil
	case statement == "COMMIT", statement == "ROLLBACK":
		s.inTransaction = false
	}
	return result, err
}

func (s *session) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := s.driverConn.BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	s.inTransaction = true
	return transaction{Tx: tx, session: s}, nil
}

type transaction struct {
	driver.Tx
	session *session
}

func (t transaction) Commit() error {
	t.session.inTransaction = false
	return t.Tx.Commit()
}

func (t transaction) Rollback() error {
	t.session.inTransaction = false
	return t.Tx.Rollback()
}

// QueryContext gives a query outside a transaction one of its own, which ends when the rows are closed.
func (s *session) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if s.inTransaction {
		return s.driverConn.QueryContext(ctx, query, args)
	}
	tx, err := s.BeginTx(ctx, driver.TxOptions{})
	if err != nil {
		return nil, err
	}
	rows, err := s.driverConn.QueryContext(ctx, query, args)
	if err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	return committingRows{driverRows: rows.(driverRows), tx: tx}, nil
}

// driverRows is what the driver's results can do.
type driverRows interface {
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
	driver.RowsColumnTypeScanType
}

type committingRows struct {
	driverRows
	tx driver.Tx
}

func (r committingRows) Close() error {
	if err := r.driverRows.Close(); err != nil {
		_ = r.tx.Rollback()
		return err
	}
	return r.tx.Commit()
}
