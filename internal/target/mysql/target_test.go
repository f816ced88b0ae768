package mysql_test

import (
	"slices"
	"testing"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/mysql"
	"github.com/tidings/tidings/internal/target/targettest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var servers = map[string]func(testing.TB) *testenv.DB{"MariaDB": testenv.MariaDB, "MySQL": testenv.MySQL}

// onBoth runs a test on MariaDB and on MySQL.
func onBoth(t *testing.T, test func(*testing.T, targettest.SQLEngine)) {
	t.Parallel()
	for name, database := range servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, engine(database))
		})
	}
}

func engine(database func(testing.TB) *testenv.DB) targettest.SQLEngine {
	return targettest.SQLEngine{
		New:      func(url config.URL) (target.Target, error) { return mysql.New(url) },
		Database: database,
		Keeps: func(_ wire.Kind, text string) bool {
			return !slices.Contains([]string{"NaN", "-Infinity", "infinity", "0000-00-00", "2012-09-00"}, text)
		},
		Hex:            "HEX(%s)",
		WireText:       wireText,
		SetNewerFormat: "UPDATE tidings_checkpoint SET step = 99 WHERE subscriber = ''",
		Folded:         "varchar(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci",
		Identity:       "int AUTO_INCREMENT PRIMARY KEY",
	}
}

func wireText(kind wire.Kind, column string) string {
	moment := "REPLACE(REPLACE(" + column + ", '.000000', ''), ' ', 'T')"
	switch kind {
	case wire.Bool:
		return "IF(" + column + ", 'true', 'false')"
	case wire.Decimal:
		return "TRIM(TRAILING '0' FROM " + column + ")"
	case wire.Timestamp:
		return moment
	case wire.Instant:
		return "CONCAT(" + moment + ", 'Z')"
	}
	return "CONCAT(" + column + ")"
}

// The suite runs under careless server defaults, which must change nothing.
func TestConformance(t *testing.T) {
	onBoth(t, func(t *testing.T, e targettest.SQLEngine) {
		e.New = func(url config.URL) (target.Target, error) { return openCarelessly(t, url) }
		targettest.RunSQL(t, e)
	})
}
