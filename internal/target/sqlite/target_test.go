package sqlite_test

import (
	"testing"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqlite"
	"github.com/tidings/tidings/internal/target/targettest"
	"github.com/tidings/tidings/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var engine = targettest.SQLEngine{
	New:      func(url config.URL) (target.Target, error) { return sqlite.New(url) },
	Database: testenv.SQLite,
	Keeps:    func(kind wire.Kind, text string) bool { return kind != wire.Float || text != "NaN" },
	Hex:      "hex(%s)",
	Spell: func(kind wire.Kind, column string) string {
		switch kind {
		case wire.Bool:
			return "iif(" + column + ", 'true', 'false')"
		case wire.Float:
			return "replace(" + column + ", 'Inf', 'Infinity')"
		}
		return column
	},
	Ledger:   "UPDATE tidings_checkpoint SET step = 99 WHERE subscriber = ''",
	Identity: "INTEGER PRIMARY KEY",
	Loose:    true,
	Defers:   true,
}

func TestConformance(t *testing.T) {
	t.Parallel()
	targettest.RunSQL(t, engine)
}
