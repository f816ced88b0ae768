package postgres

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

func TestStampsNoticeWhatTriggersMiss(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec(`CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE size AS ENUM ('s'); CREATE TYPE hue AS ENUM ('red');
		CREATE DOMAIN sizes AS size[]; CREATE TYPE paint AS (hue hue); CREATE SCHEMA "My";
		CREATE TABLE "My".seat (id int PRIMARY KEY, n int, mood mood, sizes sizes, paints paint[]);
		CREATE TABLE log (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE log1 PARTITION OF log FOR VALUES FROM (0) TO (10);
		CREATE TABLE pet (id int PRIMARY KEY); CREATE TABLE cat () INHERITS (pet)`)
	r.Apply(config.Entity{Name: "seat", Table: `"My".seat`}, config.Entity{Name: "log"}, config.Entity{Name: "pet"})
	function := "tidings.capture_" + objectName("seat", `"My".seat`, "", "statement.sql") + "()"

	for _, step := range []struct{ sql, want string }{
		{sql: `ANALYZE`},
		{sql: `VACUUM FREEZE`},
		{sql: `ALTER TYPE mood ADD VALUE 'glad' BEFORE 'sad'; GRANT SELECT (n) ON "My".seat TO PUBLIC`},
		{sql: `CREATE TABLE log2 PARTITION OF log FOR VALUES FROM (10) TO (20)`},
		{sql: `ALTER TABLE "My".seat ALTER n TYPE int USING n + 1`, want: "resync seat"},
		{sql: `ALTER TABLE "My".seat DROP n, ADD n int`, want: "resync seat"},
		{sql: `ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'`, want: "resync seat"},
		{sql: `ALTER TYPE size RENAME VALUE 's' TO 'small'`, want: "resync seat"},
		{sql: `ALTER TYPE hue RENAME VALUE 'red' TO 'pink'`, want: "resync seat"},
		{sql: `ALTER TABLE "My".seat DISABLE TRIGGER USER`, want: "stall seat"},
		{sql: `ALTER TABLE "My".seat ENABLE TRIGGER USER`, want: "resync seat"},
		{sql: `ALTER TABLE "My".seat DISABLE TRIGGER USER; ALTER TABLE "My".seat ENABLE TRIGGER USER`, want: "resync seat"},
		{sql: `ALTER TABLE log2 DISABLE TRIGGER USER`, want: "stall log"},
		{sql: `ALTER TABLE log2 ENABLE TRIGGER USER`, want: "resync log"},
		{sql: `TRUNCATE log1`, want: "resync log"},
		{sql: `ALTER TABLE log DETACH PARTITION log1`, want: "resync log"},
		{sql: `ALTER TABLE cat NO INHERIT pet`, want: "resync pet"},
		{sql: `ALTER TABLE cat INHERIT pet`, want: "resync pet"},
		{sql: `CREATE TABLE dog () INHERITS (pet)`, want: "stall pet"},
		{sql: `DROP TABLE dog`, want: "resync pet"},
		{sql: `CREATE OR REPLACE FUNCTION ` + function + ` RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END'`, want: "stall seat"},
	} {
		require.Equal(t, "["+step.want+"]", fmt.Sprint(r.Noticed(step.sql)), step.sql)
	}
	require.Contains(t, r.NoticedAfter(r.Reinstall), "resync seat")

	migration := r.DB.Session()
	require.Empty(t, r.NoticedAfter(func() { migration.Exec(`BEGIN; LOCK "My".seat, log, pet, tidings.change`) }))
	migration.Exec("ROLLBACK")
}

func TestACrashResyncsAnUnloggedTable(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE UNLOGGED TABLE cache (id int PRIMARY KEY); CREATE TABLE seat (id int PRIMARY KEY)")
	r.Apply(config.Entity{Name: "cache"}, config.Entity{Name: "seat"})
	require.Equal(t, []string{"resync cache"}, r.Noticed("SELECT pg_stat_reset_shared('archiver')")) // as recovery does
}
