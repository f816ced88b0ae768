package sqlite_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqlite"
	"github.com/tidings/tidings/internal/target/targettest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var engine = targettest.SQLEngine{
	New:      func(url config.URL) (target.Target, error) { return sqlite.New(url) },
	Database: testenv.SQLite,
	Keeps:    func(kind wire.Kind, text string) bool { return kind != wire.Float || text != "NaN" },
	Hex:      "hex(%s)",
	WireText: func(kind wire.Kind, column string) string {
		switch kind {
		case wire.Bool:
			return "iif(" + column + ", 'true', 'false')"
		case wire.Float:
			return "replace(" + column + ", 'Inf', 'Infinity')"
		}
		return column
	},
	SetNewerFormat:    "UPDATE tidings_checkpoint SET step = 99 WHERE subscriber = ''",
	Folded:            "TEXT COLLATE NOCASE",
	Identity:          "INTEGER PRIMARY KEY",
	IgnoresLimits:     true,
	DefersForeignKeys: true,
}

func TestConformance(t *testing.T) {
	t.Parallel()
	targettest.RunSQL(t, engine)
}

func TestAffinity(t *testing.T) {
	t.Parallel()
	const typed = "typeof(v) || ' ' || v"
	targettest.RunValues(t, engine, "", []targettest.Value{
		{Type: "NUMERIC", Kind: wire.Decimal, Text: "77777777777777777777.000000000003", Holds: targettest.Refused},
		{Type: "NUMERIC", Kind: wire.Decimal, Text: "9007199254740993.00", Holds: "integer 9007199254740993", Read: typed},
		{Type: "DECIMAL(5,2)", Kind: wire.Decimal, Text: "1.10", Holds: "real 1.1", Read: typed},
		{Type: "NUMERIC", Kind: wire.Decimal, Text: "NaN", Holds: targettest.Refused},
		{Type: "TEXT", Kind: wire.Decimal, Text: "1.10", Holds: "text 1.10", Read: typed},
		{Type: "REAL", Kind: wire.BigInt, Text: "9007199254740993", Holds: targettest.Refused},
		{Type: "INTEGER", Kind: wire.BigInt, Text: "18446744073709551615", Holds: targettest.Refused},
		{Type: "STRING", Kind: wire.Text, Text: "007", Holds: targettest.Refused},
		{Type: "JSON", Kind: wire.JSON, Text: "1.50", Holds: targettest.Refused},
		{Type: "JSON", Kind: wire.JSON, Text: `{"a": 1.50}`, Holds: `{"a": 1.50}`},
		{Type: "BOOLEAN", Kind: wire.Bool, Text: "true", Holds: "integer 1", Read: typed},
		{Type: "BLOB", Kind: wire.Bytes, Text: "", Holds: "blob ", Read: typed},
		{Type: "DATETIME", Kind: wire.Instant, Text: "2024-03-05T00:00:00.000123Z", Holds: "text 2024-03-05T00:00:00.000123", Read: typed},
		{Type: "VARCHAR(2)", Kind: wire.Text, Text: "whole", Holds: "whole"},
	})
}

func TestKeys(t *testing.T) {
	t.Parallel()
	targettest.RunKeys(t, engine, []targettest.Keys{
		{Type: "NUMERIC", Kind: wire.Decimal, Texts: []string{"9007199254740993", "9007199254740992", "0.1"}},
		{Type: "DATETIME", Kind: wire.Timestamp, Texts: []string{"2024-03-05T08:00:00.5", "2024-03-05T08:00:00"}},
	})
}

// A table's own conflict clause would have an insert delete the row that holds its unique value.
func TestOnConflictReplaceIsOverridden(t *testing.T) {
	t.Parallel()
	db := testenv.SQLite(t)
	db.Exec("CREATE TABLE locker (id int PRIMARY KEY, code text UNIQUE ON CONFLICT REPLACE); INSERT INTO locker VALUES (1, 'east')")
	refusals, err := targettest.Copy(t, engine, db.URL, "locker", []string{"2", "east"})
	require.NoError(t, err)
	require.Len(t, refusals, 1)
	assert.Equal(t, "code", refusals[0].Column)
	assert.Equal(t, "1|east", db.Text("SELECT * FROM locker"))
}

func TestATriggerThatRollsBackIsNamedAndCommitsNothing(t *testing.T) {
	t.Parallel()
	db := testenv.SQLite(t)
	db.Exec("CREATE TABLE seat (id int PRIMARY KEY); " +
		"CREATE TRIGGER veto BEFORE INSERT ON seat WHEN NEW.id = 2 BEGIN SELECT RAISE(ROLLBACK, 'no'); END")
	_, err := targettest.Copy(t, engine, db.URL, "seat", []string{"1"}, []string{"2"}, []string{"3"})
	require.ErrorContains(t, err, "RAISE(ABORT)")
	assert.Empty(t, db.Text("SELECT * FROM seat"))
}

func TestURL(t *testing.T) {
	t.Parallel()
	for _, url := range []config.URL{"sqlite://relative.db", "sqlite:relative.db", "sqlite:///", "sqlite:///a.db?mode=ro"} {
		_, err := sqlite.New(url)
		assert.ErrorContains(t, err, "sqlite:///absolute/path")
	}
}

func BenchmarkApply(b *testing.B) { targettest.Benchmark(b, engine) }

func TestAMissingFolderIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	to, err := sqlite.New(config.URL("sqlite://" + filepath.Join(t.TempDir(), "absent", "target.db")))
	require.NoError(t, err)
	defer to.Close()
	require.ErrorContains(t, to.Install(t.Context(), nil), "folder must exist")
}
