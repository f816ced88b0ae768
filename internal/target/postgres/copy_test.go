package postgres_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// writeAsNew upserts whole rows that are all marked as new, and returns the refusals. An empty text is NULL.
func writeAsNew(t *testing.T, to target.Target, table string, rows ...[]string) []target.Refusal {
	t.Helper()
	require.NoError(t, to.Install(t.Context(), nil))
	described, err := to.Describe(t.Context(), table)
	require.NoError(t, err)
	w := target.Write{Table: described, Columns: described.Columns, KeyLen: 1, New: slices.Repeat([]bool{true}, len(rows))}
	for _, texts := range rows {
		var row []wire.Value
		for _, text := range texts {
			row = append(row, wire.Value{Text: text, Valid: text != ""})
		}
		w.Rows = append(w.Rows, row)
	}
	tx, err := to.Begin(t.Context(), table, 0)
	require.NoError(t, err)
	defer tx.Rollback(t.Context())
	refusals, err := tx.Write(t.Context(), []target.Write{w})
	require.NoError(t, err)
	require.NoError(t, tx.Commit(t.Context(), nil, nil))
	return refusals
}

func TestCopyStoresWhatAnUpsertDoes(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(`CREATE TABLE copied (id text PRIMARY KEY, b bytea, j jsonb, a text[], at timestamptz, n numeric(5,2), ok bool, c "char");
		CREATE TABLE upserted (LIKE copied INCLUDING ALL)`)
	rows := [][]string{
		{"a\tb\nc\rd\\e", "AFwKCQ==", `{"a": "\\n\n"}`, `{"a\\\\b",NULL}`, "2026-01-02T03:04:05.000006Z", "1.50", "true", `\303`},
		{`\N`, "", "", "", "", "", "", ""},
		{`\.`, "", "null", "{}", "infinity", "NaN", "false", "x"},
		{"x\n\\.\n林", "", "", "", "", "", "", ""},
	}
	to := open(t, testenv.PgBouncer(t, db))
	assert.Empty(t, writeAsNew(t, to, "copied", rows...))
	db.Exec("CREATE RULE keeps_copy_away AS ON DELETE TO upserted DO ALSO NOTHING")
	assert.Empty(t, writeAsNew(t, to, "upserted", rows...))
	assert.Equal(t, "4", db.Text("SELECT count(*) FROM copied"))
	assert.Equal(t, db.Text("SELECT * FROM upserted ORDER BY id"), db.Text("SELECT * FROM copied ORDER BY id"))
}

func TestRowsThatAreWronglyMarkedAsNewAreUpdated(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(`CREATE TABLE plain (id int PRIMARY KEY, who text CHECK (who <> 'bad'));
		CREATE TABLE late (id int PRIMARY KEY DEFERRABLE, who text CHECK (who <> 'bad'));
		CREATE TABLE parent (LIKE plain INCLUDING ALL);
		CREATE TABLE child () INHERITS (parent);
		CREATE TABLE parted (LIKE plain INCLUDING ALL) PARTITION BY HASH (id);
		CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE TABLE guarded (LIKE plain INCLUDING ALL);
		CREATE FUNCTION skip_known() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN IF EXISTS (SELECT FROM guarded WHERE id = NEW.id) THEN RETURN NULL; END IF; RETURN NEW; END';
		CREATE TRIGGER skip_known BEFORE INSERT ON guarded FOR EACH ROW EXECUTE FUNCTION skip_known()`)
	to := open(t, db.URL)
	holders := map[string]string{"plain": "plain", "late": "late", "parent": "child", "parted": "part", "guarded": "guarded"}
	for table, holder := range holders {
		db.Exec("INSERT INTO " + holder + " VALUES (1, 'old')")
		assert.Empty(t, writeAsNew(t, to, table, []string{"1", "an"}, []string{"2", "bo"}), table)
		assert.Equal(t, "1|an\n2|bo", db.Text("SELECT * FROM "+table+" ORDER BY id"), table)
	}
}

func TestNewRowsAreNotRounded(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec("CREATE TABLE marks (id int PRIMARY KEY, marks numeric(3,1)[])")
	assert.Len(t, writeAsNew(t, open(t, db.URL), "marks", []string{"1", "{1.5}"}, []string{"2", "{1.55}"}), 1)
	assert.Equal(t, "1|{1.5}", db.Text("SELECT * FROM marks"))
}

func TestInsertEntriesRefusesOneThatExists(t *testing.T) {
	t.Parallel()
	to := open(t, testenv.Postgres(t).URL)
	require.NoError(t, to.Install(t.Context(), nil))
	entries := []target.LedgerEntry{{Namespace: "n", Key: "k", Value: []byte{0, '\n', 0xff}}}
	tx, err := to.Begin(t.Context(), "s", 0)
	require.NoError(t, err)
	require.NoError(t, tx.(target.EntryInserter).InsertEntries(t.Context(), entries))
	require.NoError(t, tx.Commit(t.Context(), nil, nil))
	stored, _, err := to.LedgerEntries(t.Context(), "s", "n", "", 10)
	require.NoError(t, err)
	assert.Equal(t, entries, stored)

	tx, err = to.Begin(t.Context(), "s", 1)
	require.NoError(t, err)
	defer tx.Rollback(t.Context())
	assert.ErrorIs(t, tx.(target.EntryInserter).InsertEntries(t.Context(), entries), target.ErrExists)
}
