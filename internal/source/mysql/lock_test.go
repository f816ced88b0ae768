package mysql_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// shortLockTimeout makes a session fail where it would have to wait for a lock.
const shortLockTimeout = "SET innodb_lock_wait_timeout = 1, lock_wait_timeout = 1;"

// stopAt makes the hub's transaction wait, with every lock that it has, when a trigger's condition
// holds. It returns once the transaction that start begins has got there.
func (r *rig) stopAt(event, condition string, start func() error) (resume func()) {
	gate := r.Session()
	gate.Exec(fmt.Sprintf("DO GET_LOCK('%s', 60)", r.Name))
	r.Exec(fmt.Sprintf("CREATE TRIGGER stop %s FOR EACH ROW IF %s THEN DO GET_LOCK('%[3]s there', 0), GET_LOCK('%[3]s', 60), "+
		"RELEASE_LOCK('%[3]s'), RELEASE_LOCK('%[3]s there'); END IF", event, condition, r.Name))
	var running errgroup.Group
	running.Go(start)
	testenv.Until(r.t, "the hub is inside its transaction", func() bool { return r.Text("SELECT IS_FREE_LOCK('"+r.Name+" there')") == "0" })
	return func() {
		gate.Exec("DO RELEASE_LOCK('" + r.Name + "')")
		require.NoError(r.t, running.Wait())
		r.Exec("DROP TRIGGER stop")
	}
}

func TestScanAndArchiveBlockNoWrite(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY, who TEXT)")
		r.install(whole("seat"))
		r.Exec("INSERT INTO seat SELECT i, 'a' FROM " + series(200))
		next := 1000
		write := func() {
			next++
			r.Exec(shortLockTimeout + fmt.Sprintf("INSERT INTO seat VALUES (%d, 'b'); UPDATE seat SET who = 'c' WHERE id <= 3; "+
				"DELETE FROM seat WHERE id = %[1]d", next))
		}
		r.scan(func(_ []source.Change, snap source.Snapshot) {
			assert.Len(t, r.rows(snap, r.entities[0], r.keys(snap, r.entities[0])...), 200)
			write()
		})
		r.changes() // up to the end of the table, where a gap lock would meet new rows

		resume := r.stopAt("AFTER UPDATE ON tidings_capture", "NEW.taken > OLD.taken", func() error {
			_, err := r.source.Scan(t.Context(), r.entities, r.position, 1, func(source.Changes, source.Snapshot) error { return nil })
			return err
		})
		write()
		resume()

		r.changes()
		require.NoError(t, r.source.MarkNotified(t.Context(), 1, r.position))
		resume = r.stopAt("AFTER DELETE ON tidings_change", "OLD.id = "+r.Text("SELECT MAX(id) FROM tidings_change"), func() error {
			_, err := r.source.Archive(t.Context(), time.Now().Add(time.Hour), 5000)
			return err
		})
		write()
		resume()
		assert.Equal(t, "210|5", r.Text("SELECT (SELECT COUNT(*) FROM tidings_change_archive), COUNT(*) FROM tidings_change"))
	})
}

func TestHubWaitsForNoOpenTransaction(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY)")
		r.install(whole("seat"))
		slow := r.Session()
		slow.Exec("BEGIN")
		for i := range 3 {
			r.Exec(fmt.Sprintf("INSERT INTO seat VALUES (%d), (%d)", i, i+10))
			slow.Exec(fmt.Sprintf("INSERT INTO seat VALUES (%d)", i+20))
		}
		assert.Len(t, r.changes(), 6)
		require.NoError(t, r.source.MarkNotified(t.Context(), 1, r.position))
		moved, err := r.source.Archive(t.Context(), time.Now().Add(time.Hour), 100)
		require.NoError(t, err)
		assert.Equal(t, 6, moved)
		slow.Exec("COMMIT")
		assert.Equal(t, []string{"1 20", "1 21", "1 22"}, r.changes())
	})
}

// With AUTO_INCREMENT ids, MariaDB would keep the work table locked to the end of the slow statement.
func TestSlowStatementBlocksNoOtherWriter(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY, n INT); CREATE TABLE desk LIKE seat; INSERT INTO seat VALUES (1, 0), (2, 0)")
		r.install(whole("seat"), whole("desk"))
		resume := r.stopAt("AFTER UPDATE ON seat", "NEW.id = 2", func() error { return r.Try("UPDATE seat SET n = 1") })
		r.Exec(shortLockTimeout + "INSERT INTO desk VALUES (9, 0)")
		resume()
		assert.Equal(t, []string{"3 1", "3 2", "1 9"}, r.changes())
	})
}

func TestAcknowledgeTouchesOnlyRVersion(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY, rversion BIGINT, edited DATETIME DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP)")
		r.install(config.Entity{Name: "seat", Table: "seat", RVersion: "rversion"}, config.Entity{Name: "also", Table: "seat"})
		r.Exec("INSERT INTO seat (id, rversion) VALUES (1, 9000000000), (2, 9000000000), (3, 9000000000)")
		r.Exec("UPDATE seat SET rversion = rversion + 1, edited = edited WHERE id = 3")
		assert.Len(t, r.changes(), 8)
		holder := r.Session()
		holder.Exec("BEGIN; SELECT * FROM seat WHERE id = 2 FOR UPDATE")

		receipt := func(id string) source.Receipt { return source.Receipt{Key: wire.Key{id}, RVersion: 9000000000} }
		skipped, err := r.source.Acknowledge(t.Context(), r.entities[0], []source.Receipt{receipt("1"), receipt("2"), receipt("3")})
		require.NoError(t, err)
		assert.Equal(t, []source.Receipt{receipt("2")}, skipped)
		assert.Equal(t, "9000000001|2020\n9000000000|2020\n9000000002|2020", r.Text("SELECT rversion, YEAR(edited) FROM seat ORDER BY id"))
		assert.Empty(t, r.changes())
	})
}
