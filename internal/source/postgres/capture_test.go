package postgres

import (
	"fmt"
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

// eachTrigger runs a test on a plain table, which has statement triggers, and on a partitioned one,
// which has row triggers. The table is t, and has a column part that is always 0.
func eachTrigger(t *testing.T, columns string, test func(*testing.T, *sourcetest.Rig)) {
	t.Parallel()
	for name, rest := range map[string]string{"statement": "", "row": " PARTITION BY LIST (part); CREATE TABLE t0 PARTITION OF t DEFAULT"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.DB.Exec("CREATE TABLE t (" + columns + ", part int DEFAULT 0)" + rest)
			test(t, r)
		})
	}
}

func TestTriggersTakeAnyLegalWrite(t *testing.T) {
	eachTrigger(t, "id int, j json, p point, body text", func(t *testing.T, r *sourcetest.Rig) {
		r.Apply(config.Entity{Name: "t", Key: []string{"id"}, Critical: []string{"j", "p"}, Content: []string{"j", "p"}})
		for _, step := range []struct{ sql, want string }{
			{`INSERT INTO t VALUES (1, '{}', '(1,2)', repeat('w', 9000)), (NULL, NULL, NULL, NULL)`, "insert t 1"},
			{`UPDATE t SET j = '{"k":"\u0000"}'`, "critical t 1"},
			{`UPDATE t SET body = 'short'`, "update t 1"},
			{`SET session_replication_role = replica; UPDATE t SET id = coalesce(id + 1, 9)`, "delete t 1, insert t 2, insert t 9"},
			{`WITH gone AS (DELETE FROM t WHERE id = 9) INSERT INTO t (id) VALUES (3)`, "delete t 9, insert t 3"},
		} {
			r.DB.Exec(step.sql)
			assert.Equal(t, step.want, strings.Join(r.Changes(), ", "), step.sql)
		}
		r.DB.Exec("UPDATE t SET p = NULL WHERE id = 2")
		assert.Equal(t, map[string]*string{"j": new(`{"k":"\u0000"}`), "p": new("(1,2)")}, r.Scan(9, nil).List[0].Old)
		r.DB.Exec("BEGIN; TRUNCATE t; INSERT INTO t (id) VALUES (2); COMMIT")
		assert.Subset(t, r.Changes(), []string{"insert t 2", "whole t"})
	})
}

// An update of one row takes a path of its own through the statement trigger.
func TestUpdatesOfOneRowAndOfSeveralAreNotedAlike(t *testing.T) {
	eachTrigger(t, "id int, name text, tel text, lone_cid text", func(t *testing.T, r *sourcetest.Rig) {
		r.Apply(config.Entity{Name: "t", Key: []string{"id"}, Critical: []string{"name"}, Content: []string{"tel"}})
		for _, step := range []struct{ update, want string }{
			{"tel = 'new'", "update t 1"},
			{"name = NULL", "critical t 1"},
			{"id = id + 1", "delete t 1, insert t 2"},
			{"id = NULL", "delete t 1"},
			{"tel = 'new' WHERE false", ""},
		} {
			for _, others := range []string{"", ", (NULL, 'no record', NULL)"} {
				r.DB.Exec("DELETE FROM t; INSERT INTO t VALUES (1, 'Li', 'old')" + others)
				r.Changes()
				r.DB.Exec("UPDATE t SET " + step.update)
				assert.Equal(t, step.want, strings.Join(r.Changes(), ", "), step.update+others)
			}
		}
	})
}

func TestSchemaChangesNeverFailAWrite(t *testing.T) {
	eachTrigger(t, "id int, name text, tel text, rv bigint, other int", func(t *testing.T, r *sourcetest.Rig) {
		r.Apply(config.Entity{Name: "t", Key: []string{"id"}, Critical: []string{"name"}, Content: []string{"tel"}, RVersion: "rv"})
		app := r.DB.Session() // it keeps its plans
		for _, step := range []struct{ alter, want string }{
			{"ADD extra int", "insert t 1"},
			{"DROP other", "insert t 1"},
			{"RENAME name TO label", "whole t"},
			{"RENAME label TO name", "insert t 1"},
			{"ALTER id TYPE bigint", ""},
			{"ALTER tel TYPE json USING NULL", ""},
			{"ALTER rv TYPE date USING NULL", ""},
			{"DROP rv", ""},
			{"DROP tel", "whole t"},
			{"DROP id", "whole t"},
		} {
			r.DB.Exec("ALTER TABLE t " + step.alter)
			r.Changes() // rewriting a partition is a change too
			app.Exec("INSERT INTO t VALUES (1); UPDATE t SET part = 0; DELETE FROM t")
			changes := r.Changes()
			assert.Len(t, changes, 3, step.alter)
			if step.want != "" {
				assert.Contains(t, changes, step.want, step.alter)
			}
		}
		assert.Contains(t, r.Findings(source.Fault), `"id"`)
	})
}

func TestApplyMendsOpenSessionsAfterARetype(t *testing.T) {
	eachTrigger(t, "id int", func(t *testing.T, r *sourcetest.Rig) {
		def := config.Entity{Name: "t", Key: []string{"id"}}
		r.Apply(def)
		app := r.DB.Session()
		app.Exec("INSERT INTO t VALUES (1); ALTER TABLE t ALTER id TYPE bigint")
		r.Apply(def)
		r.Changes()
		app.Exec("INSERT INTO t VALUES (5000000000)")
		assert.Equal(t, []string{"insert t 5000000000"}, r.Changes())
	})
}

// More than 64 subtransactions with ids would slow down every session of the server.
func TestTriggersTakeNoSubtransactionIDs(t *testing.T) {
	eachTrigger(t, "id int, rv bigint", func(t *testing.T, r *sourcetest.Rig) {
		r.Apply(config.Entity{Name: "t", Key: []string{"id"}, RVersion: "rv"})
		r.DB.Exec("BEGIN; INSERT INTO t VALUES (1); UPDATE t SET id = 1; DELETE FROM t; COMMIT")
		assert.Equal(t, "3", r.DB.Text("SELECT count(*) FROM tidings.change WHERE xmin = xid::xid"))
	})
}

func TestAcknowledgeAndTheTablesOwnTriggers(t *testing.T) {
	eachTrigger(t, "id int, touched int DEFAULT 0, rv bigint", func(t *testing.T, r *sourcetest.Rig) {
		r.DB.Exec(`CREATE TABLE audit (id serial PRIMARY KEY, rv bigint);
			CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN NEW.touched := OLD.touched + 1; UPDATE audit SET id = id; RETURN NEW; END $$;
			CREATE TRIGGER update_touched BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch(); INSERT INTO audit DEFAULT VALUES`)
		r.Apply(config.Entity{Name: "t", Key: []string{"id"}, RVersion: "rv"}, config.Entity{Name: "audit", RVersion: "rv"})
		r.DB.Exec("INSERT INTO t (id, rv) VALUES (1, 4000000000)")
		r.Changes()
		receipts := []source.Receipt{{Key: wire.Key{"1"}, RVersion: 4000000000}}

		app := r.DB.Session()
		app.Exec("BEGIN; SELECT FROM audit FOR UPDATE")
		skipped, err := r.Source.Acknowledge(t.Context(), r.Entities[0], receipts)
		require.NoError(t, err)
		assert.Equal(t, receipts, skipped, "it gives way where the table's trigger would wait")
		app.Exec("COMMIT")

		skipped, err = r.Source.Acknowledge(t.Context(), r.Entities[0], receipts)
		require.NoError(t, err)
		assert.Empty(t, skipped)
		assert.Equal(t, "0|4000000001", r.DB.Text("SELECT touched, rv FROM t"))
		assert.Equal(t, []string{"update audit 1"}, r.Changes())
	})
}

func TestPartitions(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec(`CREATE TABLE mark (id int PRIMARY KEY, n int) PARTITION BY RANGE (id); ` +
		`CREATE TABLE low PARTITION OF mark FOR VALUES FROM (0) TO (10)`)
	r.Apply(config.Entity{Name: "mark"}, config.Entity{Name: "low"})
	for _, step := range []struct{ sql, want string }{
		{"INSERT INTO mark VALUES (1); INSERT INTO low VALUES (2)", "insert low 1, insert low 2, insert mark 1, insert mark 2"},
		{"CREATE TABLE later (n int, id int NOT NULL) PARTITION BY HASH (id); " +
			"ALTER TABLE mark ATTACH PARTITION later FOR VALUES FROM (10) TO (20)", ""},
		{"CREATE TABLE leaf PARTITION OF later FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO leaf (id) VALUES (11)",
			"insert mark 11"},
		{"UPDATE mark SET id = 12 WHERE id = 2", "delete low 2, delete mark 2, insert mark 12"},
		{"TRUNCATE leaf", "whole mark"},
		{"ANALYZE mark", ""},
		{"ALTER TABLE mark DETACH PARTITION later", "whole mark"},
		{"TRUNCATE low", "whole low, whole mark"},
		{"CREATE TABLE made PARTITION OF mark FOR VALUES FROM (20) TO (30); INSERT INTO mark VALUES (21)", "insert mark 21"},
		{"CREATE TABLE empty (LIKE mark); ALTER TABLE mark ATTACH PARTITION empty FOR VALUES FROM (30) TO (40)", ""},
		{"INSERT INTO mark VALUES (31); CREATE TABLE filled (LIKE mark); INSERT INTO filled VALUES (41)", "insert mark 31"},
		{"ALTER TABLE mark ATTACH PARTITION filled FOR VALUES FROM (40) TO (50)", "whole mark"},
		{"CREATE TABLE sudden (LIKE mark); INSERT INTO sudden VALUES (51); " +
			"ALTER TABLE mark ATTACH PARTITION sudden FOR VALUES FROM (50) TO (60)", "whole mark"},
		{`CREATE TABLE branch (LIKE mark) PARTITION BY HASH (id);
			CREATE TABLE twig PARTITION OF branch FOR VALUES WITH (MODULUS 1, REMAINDER 0);
			INSERT INTO branch VALUES (61); ALTER TABLE mark ATTACH PARTITION branch FOR VALUES FROM (60) TO (70)`, "whole mark"},
		{"ALTER TABLE mark ATTACH PARTITION later FOR VALUES FROM (10) TO (20)", "whole mark"},
	} {
		r.DB.Exec(step.sql)
		assert.Equal(t, step.want != "", r.Backlog() > 0, step.sql)
		assert.Equal(t, step.want, strings.Join(r.Changes(), ", "), step.sql)
		assert.Empty(t, r.Plan(), step.sql)
	}
}

func TestUpsertsAndCascades(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec(`CREATE TABLE form (id int PRIMARY KEY);
		CREATE TABLE kid (id int PRIMARY KEY, form int REFERENCES form ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO form VALUES (1), (2); INSERT INTO kid VALUES (10, 1), (20, 2)`)
	r.Apply(config.Entity{Name: "kid"})
	r.DB.Exec("DELETE FROM form WHERE id = 1; UPDATE form SET id = 3")
	assert.Equal(t, []string{"delete kid 10", "update kid 20"}, r.Changes())
	r.DB.Exec("INSERT INTO kid VALUES (20), (30) ON CONFLICT (id) DO UPDATE SET form = NULL")
	assert.Equal(t, []string{"insert kid 30", "update kid 20"}, r.Changes())
}

func TestPgBouncer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Source = r.Open(source.Options{URL: testenv.PgBouncer(t, r.DB), Hub: "edu"})
	pool := r.Source.(*Source).pool
	sessionSettings := func() (all string) {
		require.NoError(t, pool.QueryRow(t.Context(), `SELECT concat(string_agg(name || '=' || setting, ' ' ORDER BY name),
			current_setting('tidings.acknowledging', true)) FROM pg_settings WHERE source = 'session'
			AND name !~ '^transaction_'`).Scan(&all))
		return all
	}
	before := sessionSettings()
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY, rv bigint)")
	r.Apply(config.Entity{Name: "seat", RVersion: "rv"})
	for id := range 3 {
		_, err := pool.Exec(t.Context(), "INSERT INTO seat VALUES ($1, 4000000000)", id)
		require.NoError(t, err)
		assert.Equal(t, 1, r.Backlog())
		assert.Equal(t, []string{fmt.Sprint(id, "|4000000000")}, r.Live("seat"))
		_, err = r.Source.Acknowledge(t.Context(), r.Entities[0], []source.Receipt{{Key: wire.Key{fmt.Sprint(id)}, RVersion: 4000000000}})
		require.NoError(t, err)
		r.Notify()
		assert.Equal(t, 1, r.Archive())
	}
	assert.Equal(t, before, sessionSettings())
	assert.Empty(t, r.Findings(source.Fault, source.Drift))
}
