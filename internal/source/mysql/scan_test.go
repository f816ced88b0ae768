package mysql_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func (r *rig) assertRewound(position source.Position) {
	r.t.Helper()
	_, err := r.source.Backlog(r.t.Context(), position, 1)
	assert.ErrorIs(r.t, err, source.ErrRewound)
	_, err = r.source.Scan(r.t.Context(), r.entities, position, 1, nil)
	assert.ErrorIs(r.t, err, source.ErrRewound)
}

func TestRestoredSourceIsNoticed(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY)")
		r.install(whole("seat"))
		for scans := 1; scans <= 2; scans++ { // after one, the backup still knows the position's parent
			assert.Empty(t, r.changes())
			r.Exec("CREATE TABLE backup AS SELECT * FROM tidings_capture")
			for range scans {
				r.Exec("REPLACE INTO seat VALUES (1)")
				assert.NotEmpty(t, r.changes())
			}
			require.NoError(t, r.source.MarkNotified(t.Context(), 1, r.position))
			r.Exec("DELETE FROM seat; DELETE FROM tidings_change; REPLACE INTO tidings_capture SELECT * FROM backup; DROP TABLE backup")
			r.Exec("INSERT INTO seat SELECT i FROM " + series(20))
			r.assertRewound(r.position)

			lost := r.position
			var err error
			r.position, err = r.source.Origin(t.Context())
			require.NoError(t, err)
			r.Exec("DELETE FROM seat WHERE id = 5")
			assert.Equal(t, []string{"2 5"}, r.changes())
			require.NoError(t, r.source.MarkNotified(t.Context(), 2, lost))
			assert.Equal(t, "0", r.Text("SELECT notified FROM tidings_capture"))
		}
	})
}

func TestRestoredStoreIsNoticed(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY)")
		r.install(whole("seat"))
		backup := r.position
		r.Exec("INSERT INTO seat VALUES (1)")
		r.changes()
		r.changes()
		r.assertRewound(backup)
		r.assertRewound(source.Position("771:775:"))
	})
}

func TestFailingQueryQuotesNoValue(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(`CREATE TABLE seat (id INT PRIMARY KEY, who TEXT); INSERT INTO seat VALUES (1, 'secret');
			CREATE FUNCTION fail(who TEXT) RETURNS INT DETERMINISTIC BEGIN SIGNAL SQLSTATE '22000' SET MESSAGE_TEXT = who; RETURN 1; END`)
		r.install(config.Entity{Name: "failing", Table: "seat", Query: "SELECT id, fail(who) n FROM seat"}, whole("seat"))
		r.scan(func(_ []source.Change, snap source.Snapshot) {
			var broken *source.BrokenError
			require.ErrorAs(t, snap.Read(t.Context(), r.entities[0], []wire.Key{{"1"}}, nil), &broken)
			assert.NotContains(t, broken.Reason, "secret")
			assert.Equal(t, []string{"1|secret"}, r.rows(snap, r.entities[1], wire.Key{"1"}))
		})
	})
}

// BenchmarkDrain measures scanning changes, reading their records and marking them notified.
func BenchmarkDrain(b *testing.B) {
	const changes = 20_000
	for name, def := range map[string]config.Entity{
		"table":     whole("student"),
		"composite": {Name: "student", Table: "student", Key: []string{"id", "school"}},
		"grouped": {Name: "student", Table: "student",
			Query: "SELECT s.id, s.name, COUNT(*) n FROM student s JOIN phone p ON p.student = s.id GROUP BY s.id"},
		"watched": {Name: "phone", Table: "phone", Query: "SELECT p.id, s.name FROM phone p JOIN student s ON p.student = s.id",
			Watch: []config.Watch{{Table: "student", Keys: "SELECT id FROM phone WHERE student = :id"}}},
		"watched one by one": {Name: "phone", Table: "phone", Query: "SELECT p.id, s.name FROM phone p JOIN student s ON p.student = s.id",
			Watch: []config.Watch{{Table: "student", Keys: "SELECT MAX(id) FROM phone WHERE student = :id"}}},
	} {
		for server, database := range servers {
			b.Run(server+"/"+name, func(b *testing.B) {
				r := newRig(b, database(b))
				r.Exec(`CREATE TABLE student (id BIGINT PRIMARY KEY, name VARCHAR(40), school VARCHAR(9) NOT NULL, grade INT,
					seen DATETIME(6));
					CREATE TABLE phone (id BIGINT PRIMARY KEY, student BIGINT, KEY (student));
					INSERT INTO student SELECT i, CONCAT('林', i), i % 50, 0, NOW(6) FROM ` + series(changes) + `; ` +
					`INSERT INTO phone SELECT id, id FROM student; ANALYZE TABLE student, phone`)
				r.install(def)
				for b.Loop() {
					b.StopTimer()
					r.Exec("UPDATE student SET grade = grade + 1")
					b.StartTimer()
					require.Equal(b, changes, r.drain())
				}
				b.ReportMetric(float64(changes*b.N)/b.Elapsed().Seconds(), "changes/s")
			})
		}
	}
}

func (r *rig) drain() (rows int) {
	ctx, e := r.t.Context(), r.entities[0]
	r.scan(func(changes []source.Change, snap source.Snapshot) {
		keys := make([]wire.Key, len(changes))
		for i, c := range changes {
			keys[i] = c.Key
		}
		if len(e.Watch) > 0 {
			var err error
			keys, err = snap.Lookup(ctx, e, e.Watch[0].Table, changes, len(changes)+1)
			require.NoError(r.t, err)
		}
		require.NoError(r.t, snap.Read(ctx, e, keys, func([][]byte, bool) error { rows++; return nil }))
	})
	require.NoError(r.t, r.source.MarkNotified(ctx, 1, r.position))
	return rows
}

func TestDroppedWorkTableFailsNoWriteAndCountsAsARewind(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY)")
		r.install(whole("seat"))
		assert.Empty(t, r.changes())
		r.Exec("DROP TABLE tidings_change; INSERT INTO seat VALUES (1), (2); UPDATE seat SET id = 3 WHERE id = 2; " +
			"DELETE FROM seat WHERE id = 1")
		assert.Equal(t, "3", r.Text("SELECT id FROM seat"))
		assert.Contains(t, r.findings(source.Fault), "tidings_change")
		r.install(whole("seat"))
		r.assertRewound(r.position)
	})
}

func TestOversizedRowIsNotFetched(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE essay (id INT PRIMARY KEY, a LONGTEXT, b LONGBLOB, c MEDIUMTEXT, school VARCHAR(9) DEFAULT '101'); " +
			"INSERT INTO essay (id, a) VALUES (1, 'short'), (2, '')")
		for _, column := range []string{"a", "b", "c"} {
			r.Exec(fmt.Sprintf("UPDATE essay SET %s = REPEAT('z', %d) WHERE id = 2", column, wire.MaxRecordBytes/3+1))
		}
		essay := whole("essay")
		essay.Scope = []string{"school"}
		r.install(essay)
		r.scan(func(_ []source.Change, snap source.Snapshot) {
			var got []string
			require.NoError(t, snap.Read(t.Context(), r.entities[0], []wire.Key{{"1"}, {"2"}}, func(row [][]byte, tooLarge bool) error {
				got = append(got, fmt.Sprint(string(row[0]), " ", len(row[1])+len(row[2]), tooLarge)+" "+string(row[4]))
				return nil
			}))
			assert.Equal(t, []string{"1 5 false 101", "2 0 true 101"}, got)
		})
	})
}

func TestSystemVersionedRowKeepsItsKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MariaDB(t))
	r.Exec(`CREATE TABLE seat (id INT PRIMARY KEY, n INT, since TIMESTAMP(6) AS ROW START, till TIMESTAMP(6) AS ROW END,
		PERIOD FOR SYSTEM_TIME (since, till)) WITH SYSTEM VERSIONING`)
	r.install(whole("seat"))
	r.Exec("INSERT INTO seat (id) VALUES (1); UPDATE seat SET n = 2; DELETE FROM seat")
	assert.Equal(t, []string{"1 1", "3 1", "2 1"}, r.changes())
}
