package mysql_test

import (
	"testing"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/mysql"
	"github.com/tidings/tidings/internal/source/sourcetest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, database := range servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			engine := sourcetest.Engine{
				Database:         database,
				New:              func(options source.Options) (source.Source, error) { return mysql.New(options) },
				Work:             "tidings_change",
				Quote:            "`",
				Binary:           "varbinary(16)",
				Hex:              "X'%s'",
				Retype:           "MODIFY %s %s",
				Literal:          mysqldb.Literal,
				Emit:             "tidings_emit",
				InvalidTime:      "'0000-00-00'",
				ShortLockTimeout: "SET innodb_lock_wait_timeout = 1, lock_wait_timeout = 1",
				Upgrade:          "UPDATE tidings_capture SET format = format + 1",
			}
			sourcetest.Run(t, engine)
			sourcetest.RunStamps(t, engine)
		})
	}
}
