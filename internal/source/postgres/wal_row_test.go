package postgres

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func newWALRig(t testing.TB, db *testenv.DB) *sourcetest.Rig {
	fromLog := engine
	fromLog.Capture = config.CaptureLog
	return sourcetest.NewRig(t, fromLog, db)
}

type walStep struct{ sql, want string }

func runWALSteps(r *sourcetest.Rig, steps ...walStep) {
	r.T.Helper()
	for _, step := range steps {
		r.DB.Exec(step.sql)
		assert.Equal(r.T, step.want, strings.Join(r.Changes(), ", "), step.sql)
	}
}

func TestWALRowsBecomeWhatTriggersNote(t *testing.T) {
	t.Parallel()
	r := newWALRig(t, testenv.Postgres(t))
	r.DB.Exec(`CREATE TABLE t (pk serial PRIMARY KEY, id int, name text, tel text, twice int GENERATED ALWAYS AS (id * 2) STORED)`)
	r.Apply(config.Entity{Name: "t", Key: []string{"id"}, Critical: []string{"name"}, Content: []string{"tel"}})
	runWALSteps(r,
		walStep{"INSERT INTO t (id, name, tel) VALUES (1, 'Li', 'old'), (NULL, 'no record', NULL)", "insert t 1"},
		walStep{"UPDATE t SET tel = 'new'", "update t 1"},
		walStep{"UPDATE t SET name = NULL", "critical t 1"},
		walStep{"UPDATE t SET id = coalesce(id + 1, 9)", "delete t 1, insert t 2, insert t 9"},
		walStep{"UPDATE t SET id = NULL WHERE id = 9", "delete t 9"},
		walStep{"BEGIN; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; INSERT INTO t (id) VALUES (3); COMMIT", "insert t 3"},
		walStep{"ALTER TABLE t ADD extra int, DROP twice; DELETE FROM t WHERE id = 3", "delete t 3"},
		walStep{"ALTER TABLE t RENAME id TO ident; UPDATE t SET extra = 1; ALTER TABLE t RENAME ident TO id", "whole t"},
		walStep{"ALTER TABLE t REPLICA IDENTITY DEFAULT; UPDATE t SET id = id + 1", "whole t"},
		walStep{"DELETE FROM t WHERE id IS NULL", "whole t"},
		walStep{"ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET extra = 2", "update t 3"},
	)
	r.DB.Exec("UPDATE t SET tel = NULL; DELETE FROM t")
	taken := r.Scan(9, nil).List
	require.Len(t, taken, 2)
	assert.Equal(t, map[string]*string{"tel": new("new")}, taken[0].Old)
	assert.Equal(t, map[string]*string{"tel": nil}, taken[1].Old)

	runWALSteps(r,
		walStep{"ALTER TABLE t RENAME TO away", ""},
		walStep{"INSERT INTO away (id) VALUES (4)", "whole t"},
		walStep{"ALTER TABLE away RENAME TO t", ""},
		walStep{"INSERT INTO t (id) VALUES (5)", "insert t 5"},
	)
}

func TestWALKeysHaveTheTextOfReadWhateverTheSettings(t *testing.T) {
	t.Parallel()
	r := newWALRig(t, testenv.Postgres(t))
	for _, setting := range []string{
		"TimeZone = 'Asia/Kolkata'", "DateStyle = 'German'", "IntervalStyle = 'iso_8601'", "bytea_output = 'escape'",
		"extra_float_digits = -5", "client_encoding = 'LATIN1'",
	} {
		r.DB.Exec("ALTER DATABASE " + r.DB.Name + " SET " + setting)
	}
	r.DB.Exec(`CREATE TABLE t (a timestamptz, b date, c interval, d bytea, e float8, f text, g bool, h char(3),
		PRIMARY KEY (a, b, c, d, e, f, g, h))`)
	r.Apply(config.Entity{Name: "t"})
	r.DB.Exec(`INSERT INTO t VALUES ('2024-03-05 08:00+02', '2024-03-05', '1 day 2 hours', '\x00ff', pi(), chr(23398), true, 'x')`)
	r.Scan(9, func(changes source.Changes, snap source.Snapshot) {
		keys, err := snap.Keys(t.Context(), r.Entity("t"), nil, 9)
		require.NoError(t, err)
		require.Len(t, changes.List, 1)
		assert.Equal(t, keys, []wire.Key{changes.List[0].Key})
	})
}

func TestWALTakesUnchangedToastValuesFromTheOldRow(t *testing.T) {
	t.Parallel()
	r := newWALRig(t, testenv.Postgres(t))
	r.DB.Exec(`CREATE TABLE t (id text PRIMARY KEY, body text, n int);
		ALTER TABLE t ALTER id SET STORAGE EXTERNAL, ALTER body SET STORAGE EXTERNAL`)
	r.Apply(config.Entity{Name: "t", Critical: []string{"body"}})
	key := strings.Repeat("k", 2500)
	runWALSteps(r,
		walStep{"INSERT INTO t VALUES (repeat('k', 2500), repeat('b', 9000), 0)", "insert t " + key},
		walStep{"UPDATE t SET n = 1", "update t " + key},
		walStep{"UPDATE t SET body = body || 'c'", "critical t " + key},
		walStep{"ALTER TABLE t REPLICA IDENTITY DEFAULT; UPDATE t SET n = 2", "update t " + key},
	)
}

func TestWALGivesAWatchItsOldAndNewValues(t *testing.T) {
	t.Parallel()
	r := newWALRig(t, testenv.Postgres(t))
	r.DB.Exec(`CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE line (id int PRIMARY KEY, owner int);
		INSERT INTO t VALUES (1), (2); INSERT INTO line VALUES (1, 1), (2, NULL)`)
	r.Apply(config.Entity{Name: "t", Watch: []config.Watch{{Table: "line", Key: []string{"owner"}}}})
	r.DB.Exec("UPDATE line SET owner = owner + 1")
	r.Scan(9, func(changes source.Changes, snap source.Snapshot) {
		keys, err := snap.Lookup(t.Context(), r.Entity("t"), "line", changes.List, 9)
		require.NoError(t, err)
		assert.ElementsMatch(t, []wire.Key{{"1"}, {"2"}}, keys)
	})
	runWALSteps(r, walStep{"TRUNCATE line", "whole t"})
}

func TestWALFollowsPartitionsAndInheritance(t *testing.T) {
	t.Parallel()
	r := newWALRig(t, testenv.Postgres(t))
	r.DB.Exec(`CREATE TABLE t (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
		CREATE TABLE high (name text, id int NOT NULL); ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
		CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (more text) INHERITS (parent)`)
	r.Apply(config.Entity{Name: "t", Content: []string{"name"}}, config.Entity{Name: "parent"})
	r.Changes()
	runWALSteps(r,
		walStep{"INSERT INTO t VALUES (1, 'a'), (12, 'b')", "insert t 1, insert t 12"},
		walStep{"UPDATE t SET id = 11 WHERE id = 1", "delete t 1, insert t 11"},
		walStep{"INSERT INTO child VALUES (7, 'x'); UPDATE parent SET id = 8", "delete parent 7, insert parent 7, insert parent 8"},
		walStep{"TRUNCATE child", "whole parent"},
		walStep{"ALTER TABLE high REPLICA IDENTITY DEFAULT; DELETE FROM t WHERE id = 11", "whole t"},
	)
}

func TestWALSkipsOnlyTheHubsOwnAcknowledgement(t *testing.T) {
	t.Parallel()
	r := newWALRig(t, testenv.Postgres(t))
	r.DB.Exec(`CREATE TABLE t (id int PRIMARY KEY, rv bigint, n int);
		CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE t SET n = 1 WHERE id = 2; RETURN NULL; END';
		CREATE TRIGGER touch AFTER UPDATE ON t FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION touch()`)
	r.Apply(config.Entity{Name: "t", RVersion: "rv"})
	runWALSteps(r, walStep{"INSERT INTO t (id) VALUES (1), (2)", "insert t 1, insert t 2"})
	rversion, err := strconv.ParseInt(r.DB.Text("SELECT rv FROM t WHERE id = 1"), 10, 64)
	require.NoError(t, err)
	_, err = r.Source.Acknowledge(t.Context(), r.Entity("t"), []source.Receipt{{Key: wire.Key{"1"}, RVersion: rversion}})
	require.NoError(t, err)
	assert.Equal(t, []string{"update t 2"}, r.Changes())
	runWALSteps(r, walStep{"SET session_replication_role = replica; UPDATE t SET n = 5 WHERE rv % 2 = 1", "update t 1"})
}
