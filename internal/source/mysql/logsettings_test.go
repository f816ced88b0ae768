package mysql

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRemediesFitTheServer(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		variables, want string
		settings        logSettings
	}{
		{variables: "version=10.11-MariaDB", want: "add log_bin to the server's options"},
		{variables: "version=8.4.0", want: "remove skip-log-bin"},
		{variables: "basedir=/rdsdbbin/mysql/", want: "--backup-retention-period"},
		{variables: "basedir=/rdsdbbin/oscar/ aurora_version=3.08", want: "DB cluster parameter group"},
		{variables: "version=8.4.0-google", want: "--enable-bin-log"},
		{variables: "log_bin=ON version=8.4.0-azure binlog_row_image=MINIMAL", want: "--name binlog_row_image --value FULL"},
		{variables: "log_bin=ON binlog_order_commits=OFF", want: "SET PERSIST binlog_order_commits = ON"},
		{variables: "log_bin=ON log_replica_updates=OFF", settings: logSettings{isReplica: true}, want: "add log_replica_updates"},
		{variables: "log_bin=ON log_slave_updates=OFF", settings: logSettings{isReplica: true}, want: "add log_slave_updates"},
		{variables: "log_bin=ON", settings: logSettings{ignored: []string{"school"}}, want: "remove binlog-ignore-db = school"},
	} {
		c.settings.variables = map[string]string{}
		for pair := range strings.FieldsSeq(c.variables) {
			name, value, _ := strings.Cut(pair, "=")
			c.settings.variables[name] = value
		}
		faults := c.settings.faults([]string{"school"})
		if assert.Len(t, faults, 1, c.variables) {
			assert.Contains(t, faults[0], c.want)
		}
	}
}
