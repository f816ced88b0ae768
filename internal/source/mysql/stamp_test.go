package mysql_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/source"
)

// noticed runs SQL between two looks, and returns what they call for in the first entity: "resync", "stall" or "".
func (r *rig) noticed(sql string) string {
	r.t.Helper()
	look := func() source.Stamp {
		stamps, err := r.source.Stamps(r.t.Context(), r.entities)
		require.NoError(r.t, err)
		return stamps[r.entities[0].Name]
	}
	before := look()
	r.Exec(sql)
	after := look()
	switch {
	case after.Fault != "":
		return "stall"
	case after.NeedsResync(before):
		return "resync"
	}
	return ""
}

func TestStampsNoticeWhatTriggersMiss(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(`CREATE TABLE 值日 (id INT PRIMARY KEY, day ENUM('mon', 'tue')) PARTITION BY RANGE (id)
				(PARTITION a VALUES LESS THAN (10), PARTITION b VALUES LESS THAN (20));
			CREATE TABLE spare (id INT PRIMARY KEY, day ENUM('mon', 'tue')); INSERT INTO 值日 VALUES (1, 'mon'), (11, 'tue')`)
		duty := whole("值日")
		duty.Name = "duty"
		r.install(duty)
		grants := append(onOwnTables("SELECT, INSERT, UPDATE, DELETE"), "SELECT, TRIGGER ON 值日")
		if r.isMariaDB() {
			grants = append(grants, "PROCESS ON *.*")
		}
		r.connect(r.user("hub", grants...))
		const ofTrigger = " FROM information_schema.triggers WHERE trigger_schema = DATABASE() AND event_manipulation = 'DELETE'"
		name := r.Text("SELECT trigger_name" + ofTrigger)
		body := r.Text("SELECT action_statement" + ofTrigger)
		drop := "DROP TRIGGER " + name
		create := "CREATE TRIGGER " + name + " AFTER DELETE ON 值日 FOR EACH ROW " + body

		for _, step := range []struct{ sql, want string }{
			{sql: "ANALYZE TABLE 值日; FLUSH TABLES 值日"},
			{sql: "ALTER TABLE 值日 ADD PARTITION (PARTITION c VALUES LESS THAN (30))"},
			{sql: "ALTER TABLE 值日 TRUNCATE PARTITION a; INSERT INTO 值日 VALUES (2, 'mon')", want: "resync"},
			{sql: "ALTER TABLE 值日 EXCHANGE PARTITION b WITH TABLE spare", want: "resync"},
			{sql: "ALTER TABLE 值日 DROP PARTITION c", want: "resync"},
			{sql: "ALTER TABLE 值日 MODIFY day ENUM('mon', 'tue', 'wed')"},
			{sql: "ALTER TABLE 值日 MODIFY day ENUM('MON', 'tue', 'wed')", want: "resync"},
			{sql: drop, want: "stall"},
			{sql: create, want: "resync"},
			{sql: drop + "; DO SLEEP(0.02); " + create, want: "resync"}, // a trigger's time has hundredths of a second
		} {
			require.Equal(t, step.want, r.noticed(step.sql), step.sql)
		}
	})
}

func TestStampsWithLeastPrivileges(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY); INSERT INTO seat VALUES (1), (2)")
		r.install(whole("seat"))
		r.connect(r.user("hub", append(onOwnTables("SELECT, INSERT, UPDATE, DELETE"), "SELECT ON seat")...))
		require.Equal(t, r.isMariaDB(), strings.Contains(r.findings(source.Risk), "PROCESS privilege"))
		require.Empty(t, r.noticed("INSERT INTO seat VALUES (3)"))
		require.Equal(t, "resync", r.noticed("TRUNCATE seat"))
		require.Empty(t, r.noticed("INSERT INTO seat VALUES (3)"))
		require.Equal(t, "stall", r.noticed("DROP TABLE seat; CREATE TABLE seat (id INT PRIMARY KEY)"))
	})
}

func TestStampsCoverCascades(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(families)
		r.install(kid)
		require.Empty(t, r.noticed("DELETE FROM form WHERE id = 2"))
		require.Equal(t, "stall", r.noticed("SET foreign_key_checks = 0; DROP TABLE form; CREATE TABLE form (id INT PRIMARY KEY)"))
	})
}
