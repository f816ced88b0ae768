package postgres_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// A sequence counts the statements, since a rollback does not undo it.
func TestManyRefusalsTakeFewStatements(t *testing.T) {
	t.Parallel()
	const rows = 1000
	const numbers = "SELECT n, n FROM generate_series(0, 999) n"
	for name, c := range map[string]struct {
		script  string
		action  target.Action
		refused int
	}{
		"missing parent": {script: "CREATE TABLE t (id int PRIMARY KEY, v int REFERENCES parent)", refused: rows},
		"key of one partition": {refused: rows / 2, script: `CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
			CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (500); CREATE TABLE rest PARTITION OF t DEFAULT;
			ALTER TABLE low ADD FOREIGN KEY (v) REFERENCES parent`},
		"check": {script: "CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v % 2 = 0))", refused: rows / 2},
		"unique index": {refused: rows, script: `CREATE TABLE t (id int PRIMARY KEY, v int UNIQUE);
			INSERT INTO t SELECT -n - 1, n FROM generate_series(0, 999) n`},
		"row in use": {action: target.Delete, refused: rows, script: "CREATE TABLE t (id int PRIMARY KEY, v int); " +
			"INSERT INTO t " + numbers + "; CREATE TABLE child (id int, t int REFERENCES t); INSERT INTO child " + numbers},
		"a trigger adds the parent": {refused: 1, script: `CREATE TABLE t (id int PRIMARY KEY, v int REFERENCES parent CHECK (v <> 7));
			CREATE FUNCTION adopt() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO parent VALUES (NEW.v); RETURN NEW; END';
			CREATE TRIGGER adopt BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION adopt()`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testenv.Postgres(t)
			db.Exec("CREATE TABLE parent (id int PRIMARY KEY); " + c.script + `; CREATE SEQUENCE statements;
				CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM nextval('statements'); RETURN NULL; END$$;
				CREATE TRIGGER tally BEFORE INSERT OR DELETE ON t EXECUTE FUNCTION tally()`)
			to := open(t, db.URL)
			require.NoError(t, to.Install(t.Context(), nil))
			table, err := to.Describe(t.Context(), "t")
			require.NoError(t, err)
			w := target.Write{Table: table, Action: c.action, Columns: table.Columns, KeyLen: 1}
			for n := range rows {
				value := wire.Value{Text: strconv.Itoa(n), Valid: true}
				w.Rows = append(w.Rows, []wire.Value{value, value})
			}
			tx, err := to.Begin(t.Context(), "s", 0)
			require.NoError(t, err)
			defer tx.Rollback(t.Context())
			refusals, err := tx.Write(t.Context(), []target.Write{w})
			require.NoError(t, err)
			assert.Equal(t, c.refused, len(refusals))
			assert.Equal(t, "few", db.Text("SELECT CASE WHEN last_value < 10 THEN 'few' ELSE last_value::text END FROM statements"))
		})
	}
}
