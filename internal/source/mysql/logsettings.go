package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
)

const errSyntax = 1064

// logSettings is what the user can see of the server's binary log.
type logSettings struct {
	variables map[string]string
	isReplica bool // rows arrive by replication

	statusDenied    bool // the user may not ask for the log's position, nor for its filters
	logged, ignored []string
}

func (s *Source) logSettings(ctx context.Context) (*logSettings, error) {
	l := &logSettings{variables: map[string]string{}}
	var name, value string
	const query = `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'binlog_row_image', 'binlog_order_commits',
		'log_replica_updates', 'log_slave_updates', 'binlog_expire_logs_seconds', 'wsrep_on', 'lower_case_table_names',
		'version', 'basedir', 'aurora_version', 'aad_auth_only')`
	err := forEachRow(ctx, s.db, query, []any{&name, &value}, func() error {
		l.variables[name] = value
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := l.readFilters(ctx, s.db); err != nil {
		return nil, err
	}
	if err := l.readReplication(ctx, s.db); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *logSettings) readFilters(ctx context.Context, q mysqldb.Querier) error {
	status, err := firstRow(ctx, q, "SHOW BINARY LOG STATUS", "SHOW MASTER STATUS")
	if mysqldb.Code(err) == errNeedsPrivilege {
		l.statusDenied = true
		return nil
	}
	isComma := func(r rune) bool { return r == ',' }
	l.logged = strings.FieldsFunc(status["Binlog_Do_DB"], isComma)
	l.ignored = strings.FieldsFunc(status["Binlog_Ignore_DB"], isComma)
	return err
}

// readReplication avoids SHOW REPLICA STATUS on MariaDB, where it takes another privilege.
func (l *logSettings) readReplication(ctx context.Context, q mysqldb.Querier) error {
	if l.isMariaDB() {
		status, err := firstRow(ctx, q, "SHOW GLOBAL STATUS LIKE 'Slaves_running'")
		l.isReplica = status["Value"] != "" && status["Value"] != "0" || l.variables["wsrep_on"] == "ON"
		return err
	}
	if l.statusDenied {
		return nil
	}
	status, err := firstRow(ctx, q, "SHOW REPLICA STATUS", "SHOW SLAVE STATUS")
	l.isReplica = status != nil
	return err
}

// firstRow runs the first spelling of a statement that the server knows. It returns the first row by column, or nil.
func firstRow(ctx context.Context, q mysqldb.Querier, spellings ...string) (map[string]string, error) {
	rows, err := q.QueryContext(ctx, spellings[0])
	if mysqldb.Code(err) == errSyntax && len(spellings) > 1 {
		return firstRow(ctx, q, spellings[1:]...)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	if !rows.Next() {
		return nil, rows.Err()
	}
	values := make([]sql.NullString, len(names))
	destinations := make([]any, len(names))
	for i := range values {
		destinations[i] = &values[i]
	}
	if err := rows.Scan(destinations...); err != nil {
		return nil, err
	}
	row := map[string]string{}
	for i, name := range names {
		row[name] = values[i].String
	}
	return row, nil
}

func (l *logSettings) isMariaDB() bool { return strings.Contains(l.variables["version"], "MariaDB") }

// gaps says why changes to these databases never reach the log.
func (l *logSettings) gaps(databases []string) (faults []string) {
	if l.variables["log_bin"] != "ON" {
		return []string{"the binary log is off; " + l.enableLog()}
	}
	for _, database := range databases {
		isDatabase := func(name string) bool {
			return name == database || l.variables["lower_case_table_names"] != "0" && strings.EqualFold(name, database)
		}
		switch {
		case len(l.logged) > 0 && !slices.ContainsFunc(l.logged, isDatabase):
			faults = append(faults, fmt.Sprintf("binlog-do-db leaves database %[1]s out of the binary log; "+
				"add binlog-do-db = %[1]s to the server's options and restart it", database))
		case len(l.logged) == 0 && slices.ContainsFunc(l.ignored, isDatabase):
			faults = append(faults, fmt.Sprintf("binlog-ignore-db leaves database %[1]s out of the binary log; "+
				"remove binlog-ignore-db = %[1]s from the server's options and restart it", database))
		}
	}
	name := "log_replica_updates"
	if l.variables[name] == "" {
		name = "log_slave_updates"
	}
	if l.isReplica && l.variables[name] != "ON" {
		faults = append(faults, "this server does not log the rows that it gets by replication; "+l.setAtStart(name, "ON"))
	}
	return faults
}

// faults names every setting that capture from the log cannot work with.
func (l *logSettings) faults(databases []string) []string {
	faults := l.gaps(databases)
	for _, want := range []struct{ name, value string }{
		{name: "binlog_format", value: "ROW"},
		{name: "binlog_row_image", value: "FULL"},
		{name: "binlog_order_commits", value: "ON"}, // MariaDB has no such setting
	} {
		value, exists := l.variables[want.name]
		if exists && value != want.value {
			faults = append(faults, fmt.Sprintf("%s is %s, and capture from the log needs %s; %s",
				want.name, value, want.value, l.set(want.name, want.value)))
		}
	}
	return faults
}

// A hub that is stopped for longer than the log is kept must read every entity again.
const (
	minRetentionHours       = 24
	suggestedRetentionHours = 72
)

// retentionRisk returns a warning if the log is discarded soon, and otherwise "".
func (l *logSettings) retentionRisk(ctx context.Context, q mysqldb.Querier) (string, error) {
	const risk = "the binary log may be kept for less than a day, and a hub that falls further behind reads every entity again; "
	if l.variables["log_bin"] != "ON" {
		return "", nil
	}
	if host := l.host(); host == hostRDS || host == hostAurora {
		row, err := firstRow(ctx, q, "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'")
		if err != nil && mysqldb.Code(err) == 0 {
			return "", err
		}
		hours, _ := strconv.Atoi(row["value"]) // NULL, or a value that is hidden from the user, counts as none
		if hours >= minRetentionHours {
			return "", nil
		}
		return risk + fmt.Sprintf("run CALL mysql.rds_set_configuration('binlog retention hours', %d), "+
			"and grant SELECT on mysql.rds_configuration for this check to see it", suggestedRetentionHours), nil
	}
	seconds, _ := strconv.Atoi(l.variables["binlog_expire_logs_seconds"])
	keptForever := seconds == 0 && l.host() != hostAzure // there 0 discards the log at once
	if keptForever || seconds >= minRetentionHours*3600 {
		return "", nil
	}
	return risk + l.set("binlog_expire_logs_seconds", strconv.Itoa(suggestedRetentionHours*3600)), nil
}

// serverHost is who runs the server, which decides how a setting is changed.
type serverHost int

const (
	hostSelf serverHost = iota
	hostRDS
	hostAurora
	hostCloudSQL
	hostAzure
)

func (l *logSettings) host() serverHost {
	switch {
	case l.variables["aurora_version"] != "":
		return hostAurora
	case strings.HasPrefix(l.variables["basedir"], "/rdsdbbin/"):
		return hostRDS
	case strings.Contains(l.variables["version"], "-google"):
		return hostCloudSQL
	case strings.Contains(l.variables["version"], "-azure"), l.variables["aad_auth_only"] != "":
		return hostAzure
	}
	return hostSelf
}

func (l *logSettings) enableLog() string {
	switch l.host() {
	case hostRDS:
		return "turn automated backups on: aws rds modify-db-instance --db-instance-identifier INSTANCE --backup-retention-period 1"
	case hostAurora:
		return "set binlog_format to ROW in the DB cluster parameter group, and reboot the writer"
	case hostCloudSQL:
		return "turn point-in-time recovery on: gcloud sql instances patch INSTANCE --enable-bin-log"
	}
	if l.isMariaDB() || l.host() == hostAzure {
		return l.setAtStart("log_bin", "ON")
	}
	return "remove skip-log-bin and disable-log-bin from the server's options, and restart it"
}

// set says how to change a setting that needs no restart.
func (l *logSettings) set(name, value string) string {
	switch l.host() {
	case hostRDS:
		return fmt.Sprintf("set %s to %s in the DB parameter group", name, value)
	case hostAurora:
		return fmt.Sprintf("set %s to %s in the DB cluster parameter group, and reboot the writer", name, value)
	case hostCloudSQL:
		return fmt.Sprintf("set the instance's database flag %s to %s", name, strings.ToLower(value))
	case hostAzure:
		return fmt.Sprintf("run az mysql flexible-server parameter set -g GROUP -s SERVER --name %s --value %s", name, value)
	}
	if l.isMariaDB() {
		return fmt.Sprintf("run SET GLOBAL %s = %s, and put it in the server's options too", name, value)
	}
	return fmt.Sprintf("run SET PERSIST %s = %s", name, value)
}

// setAtStart says how to change a setting that the server reads when it starts.
func (l *logSettings) setAtStart(name, value string) string {
	if l.host() != hostSelf {
		return l.set(name, value)
	}
	return fmt.Sprintf("add %s to the server's options and restart it", name)
}
