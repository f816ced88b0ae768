package mysql_test

import (
	"testing"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/mysql"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func conformanceEngine(database func(testing.TB) *testenv.DB, capture config.Capture) sourcetest.Engine {
	return sourcetest.Engine{
		Database:         database,
		New:              func(options source.Options) (source.Source, error) { return mysql.New(options) },
		Capture:          capture,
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
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, database := range servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			engine := conformanceEngine(database, config.CaptureTriggers)
			sourcetest.Run(t, engine)
			sourcetest.RunStamps(t, engine)
		})
	}
}

func TestLogConformance(t *testing.T) {
	t.Parallel()
	t.Run("MariaDB", func(t *testing.T) {
		t.Parallel()
		engine := conformanceEngine(testenv.MariaDB, config.CaptureLog)
		sourcetest.Run(t, engine)
		sourcetest.RunStamps(t, engine)
	})
	t.Run("MySQL", func(t *testing.T) {
		t.Parallel()
		engine := conformanceEngine(testenv.MySQL, config.CaptureLog)
		engine.Only = []string{
			"operations have their types", "keys of several shapes", "watched tables touch records", "rversion follows the contract",
			"reading resumes", "a snapshot shows no later commit",
		}
		sourcetest.Run(t, engine)
	})
}
