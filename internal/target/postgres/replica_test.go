package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestSkippingTriggersKeepsConstraints(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	sql := db.Session()
	sql.Exec(`CREATE TABLE payer (id int PRIMARY KEY, code int UNIQUE);
		CREATE TABLE bill (id int PRIMARY KEY, payer int) PARTITION BY RANGE (id);
		CREATE TABLE bill_old PARTITION OF bill FOR VALUES FROM (0) TO (10);
		CREATE TABLE bill_new PARTITION OF bill DEFAULT;
		ALTER TABLE bill_old ADD FOREIGN KEY (payer) REFERENCES payer ON DELETE CASCADE;
		CREATE TABLE card (id int PRIMARY KEY, code int REFERENCES payer (code));
		CREATE TABLE seat (id int PRIMARY KEY, place int UNIQUE DEFERRABLE);
		CREATE TABLE owner (id int PRIMARY KEY, p int UNIQUE);
		CREATE TABLE pet (id int PRIMARY KEY, c int REFERENCES owner (p));
		CREATE TABLE fired (name text);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO fired VALUES (TG_NAME); RETURN NULL; END';
		CREATE TRIGGER ordinary AFTER INSERT OR UPDATE OR DELETE ON payer FOR EACH ROW EXECUTE FUNCTION note();
		CREATE TRIGGER always AFTER INSERT ON payer FOR EACH ROW EXECUTE FUNCTION note();
		ALTER TABLE payer ENABLE ALWAYS TRIGGER always`)
	to, err := postgres.New(db.URL)
	require.NoError(t, err)
	t.Cleanup(to.Close)
	to.SkipTriggers = true
	ctx := t.Context()
	require.NoError(t, to.Install(ctx, nil))

	// change gives a row of two columns. An empty value is NULL.
	change := func(action target.Action, name, id, value string) target.Write {
		table, err := to.Describe(ctx, name)
		require.NoError(t, err)
		row := []wire.Value{{Text: id, Valid: true}, {Text: value, Valid: value != ""}}
		return target.Write{Table: table, Action: action, Columns: table.Columns, KeyLen: 1, Rows: [][]wire.Value{row}}
	}
	var step int64
	refused := func(writes ...target.Write) (indexes []int) {
		tx, err := to.Begin(ctx, "s", step)
		require.NoError(t, err)
		defer tx.Rollback(ctx)
		refusals, err := tx.Write(ctx, writes)
		require.NoError(t, err)
		require.NoError(t, tx.Commit(ctx, nil, []byte("{}")))
		step++
		for _, r := range refusals {
			assert.True(t, r.Conflict, r.Reason)
			indexes = append(indexes, r.Write)
		}
		return indexes
	}
	put := func(table, id, value string) target.Write { return change(target.Upsert, table, id, value) }
	remove := func(table, id string) target.Write { return change(target.Delete, table, id, "") }

	assert.Equal(t, []int{1}, refused(put("bill", "1", "1"), put("bill", "2", "9"), put("bill", "3", ""), put("bill", "20", "9"),
		put("payer", "1", "100"), put("card", "1", "100")), "only the old partition needs a parent")
	assert.Equal(t, []int{0}, refused(put("payer", "1", "101")), "a card refers to the code")
	assert.Empty(t, refused(put("payer", "1", "101"), put("card", "1", "101")))
	assert.Equal(t, []int{0}, refused(remove("payer", "1"), remove("card", "1")), "a bill refers to it, and no cascade runs")
	assert.Empty(t, refused(remove("payer", "1"), remove("bill", "1"), remove("payer", "7")))
	assert.Equal(t, "3,20", sql.Text("SELECT string_agg(id::text, ',' ORDER BY id) FROM bill"))

	assert.Empty(t, refused(put("seat", "1", "1"), put("seat", "2", "2")))
	assert.Empty(t, refused(put("seat", "1", "2"), put("seat", "2", "1")))
	assert.Equal(t, []int{0}, refused(put("seat", "3", "1")))

	assert.Empty(t, refused(put("owner", "1", "7"), put("pet", "1", "7")))
	assert.Equal(t, []int{0}, refused(remove("owner", "1")), "columns may have the names of the checks' aliases")
	assert.Empty(t, refused(put("owner", "2", "7"), remove("owner", "1")), "a key changes, and the value that is referred to stays")
	assert.Empty(t, refused(put("payer", "5", "500"), put("bill", "5", "5")))
	assert.Equal(t, []int{0, 1}, refused(put("payer", "6", "500"), remove("payer", "5")), "a new key would leave the bill an orphan")

	assert.Equal(t, "always,always", sql.Text("SELECT string_agg(name, ',') FROM fired"))
}
