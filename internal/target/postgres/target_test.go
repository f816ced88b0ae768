package postgres_test

import (
	"slices"
	"testing"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/target/targettest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var engine = targettest.SQLEngine{
	New: func(url config.URL) (target.Target, error) { return postgres.New(url) },
	Database: func(t testing.TB) *testenv.DB {
		db := testenv.Postgres(t)
		db.Exec("CREATE EXTENSION citext")
		return db
	},
	Keeps: func(_ wire.Kind, text string) bool {
		return !slices.Contains([]string{"ab\x00cd", "0000-00-00", "2012-09-00"}, text)
	},
	Hex: "encode(%s, 'hex')",
	WireText: func(kind wire.Kind, column string) string {
		switch kind {
		case wire.Bytes:
			return column
		case wire.Timestamp:
			column = "replace(" + column + "::text, ' ', 'T')"
		case wire.Instant:
			column = "(replace((" + column + " AT TIME ZONE 'UTC')::text, ' ', 'T') || 'Z')"
		}
		return "convert_to(" + column + "::text, 'UTF8')"
	},
	SetNewerFormat:    "UPDATE tidings_target.format SET version = 99",
	Folded:            "citext",
	Identity:          "int GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
	DefersForeignKeys: true,
}

func TestConformance(t *testing.T) {
	t.Parallel()
	targettest.RunSQL(t, engine)
}
