//go:build unix

package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
)

// holdTransform stops batches between Scan and Transform, by locking the table that Transform writes.
func holdTransform(t *testing.T, store *testenv.DB) (reached, release func()) {
	lock := store.Session()
	lock.Exec(`BEGIN; LOCK tidings_store.record IN SHARE MODE`)
	return func() {
		t.Helper()
		eventually(t, store, `SELECT count(*) > 0 FROM pg_locks WHERE relation = 'tidings_store.record'::regclass AND NOT granted
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, "t")
	}, func() { lock.Exec(`ROLLBACK`) }
}

func TestNoCursorPassesALateCommit(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable, seatHub+seatCopy)
	process := p.Up()
	p.Wait()

	p.step("a slow transaction overwrites a faster one", func(_ *testing.T, p pair) {
		slow := p.source.Session()
		slow.Exec(`BEGIN; INSERT INTO seat VALUES (1, 'tortoise')`)
		p.sync(`INSERT INTO seat VALUES (2, 'hare')`)
		p.holds(seats, "2|hare")
		slow.Exec(`UPDATE seat SET who = 'overtaken' WHERE id = 2; COMMIT`)
		p.Wait()
		p.holds(seats, "1|tortoise", "2|overtaken")
	})

	p.step("the same within one batch", func(_ *testing.T, p pair) {
		process.Stop()
		slow := p.source.Session()
		slow.Exec(`BEGIN; UPDATE seat SET who = 'first' WHERE id = 1`)
		p.source.Exec(`UPDATE seat SET who = 'second' WHERE id = 2`)
		slow.Exec(`UPDATE seat SET who = 'third' WHERE id = 2; COMMIT`)
		process.Restart()
		p.Wait()
		p.holds(seats, "1|first", "2|third")
	})

	p.step("an open transaction outlasts a rollback and the archive", func(t *testing.T, p pair) {
		slow := p.source.Session()
		p.source.Exec(`DELETE FROM seat`)
		slow.Exec(`BEGIN; INSERT INTO seat VALUES (3, 'open')`)
		p.source.Exec(`BEGIN; INSERT INTO seat VALUES (4, 'withdrawn'); ROLLBACK`)
		p.sync(`INSERT INTO seat VALUES (5, 'on time')`)
		p.holds(seats, "5|on time")
		p.Must("archive")
		slow.Exec(`COMMIT`)
		p.Wait()
		p.holds(seats, "3|open", "5|on time")
	})

	p.step("the archive leaves a change made after the scan", func(t *testing.T, p pair) {
		reached, release := holdTransform(t, p.source)
		p.source.Exec(`UPDATE seat SET who = 'scanned' WHERE id = 3`)
		reached()
		p.source.Exec(`UPDATE seat SET who = 'unread' WHERE id = 3`)
		archive := p.Spawn("archive") // its pruning waits for the lock too
		eventually(t, p.source, `SELECT count(*) FROM tidings.change WHERE cid = '3'`, "2")
		release()
		require.Zero(t, archive.Exit().Code)
		p.Wait()
		p.holds(seats, "3|unread", "5|on time")
	})

	p.step("a pull by cursor or by time gets an early change that commits late", func(t *testing.T, p pair) {
		_, cursor := pull(p.Site, "", "")
		slow := p.source.Session()
		slow.Exec(`BEGIN; INSERT INTO seat VALUES (99, 'begun first')`)
		p.sync(`INSERT INTO seat SELECT n, 'crowd' FROM generate_series(100, 229) n`)
		page, _ := p.Feed("limit=50&cursor="+cursor, token)
		require.False(t, page.CaughtUp)
		messages, cursor := pull(p.Site, "limit=50", cursor)
		require.Len(t, describe(messages), 130)

		beforeCommit := time.Now()
		slow.Exec(`COMMIT`)
		p.Wait()
		messages, _ = pull(p.Site, "limit=50", cursor)
		require.Equal(t, []string{"insert 99"}, describe(messages))
		_, messages = p.Feed("since="+url.QueryEscape(beforeCommit.Format(time.RFC3339Nano)), token)
		require.Equal(t, []string{"insert 99"}, describe(messages))
		_, messages = p.Feed(fmt.Sprint("since=", beforeCommit.Unix()), token)
		require.Contains(t, describe(messages), "insert 99")
	})

	p.step("a cursor older than the log gets every net change", func(t *testing.T, p pair) {
		_, cursor := pull(p.Site, "", "")
		p.sync(`UPDATE seat SET who = 'draft' WHERE id = 3; DELETE FROM seat WHERE id = 5`)
		p.sync(`UPDATE seat SET who = 'final' WHERE id = 3`)
		batch := p.Status().Hub.Batch
		p.Rewrite(seatHub + "  archive: {keep_log: 1ms, keep_changes: 1ms}" + seatCopy)
		p.Must("apply")
		p.sync(`INSERT INTO seat VALUES (6, 'new')`)
		testenv.Until(t, "the log is pruned", func() bool {
			p.Must("archive")
			return p.Run("replay", fmt.Sprint(batch)).Code == 1
		})
		require.Equal(t, "0", p.source.Text(`SELECT count(*) FROM tidings.change_archive WHERE cid = '3'`))

		messages, _ := pull(p.Site, "", cursor)
		net := strings.NewReplacer("insert", "put", "update", "put").Replace(strings.Join(describe(messages), ";"))
		require.ElementsMatch(t, []string{"put 3", "delete 5", "put 6"}, strings.Split(net, ";"))
		require.Contains(t, fmt.Sprint(messages), "final")
	})
}

func TestAFirstLoadRacesLiveChangesAndOutlastsAKill(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable, seatHub+seatCopy)
	p.source.Exec(`INSERT INTO seat SELECT n, 'old' FROM generate_series(1, 30000) n; ANALYZE seat`)
	p.Must("apply")
	reached, release := holdTransform(t, p.source)
	process := p.Start()
	reached()
	mentions(t, p.Must("status"), "seat: loading", "of about 30000")

	p.source.Exec(`UPDATE seat SET id = -1 WHERE id = 29000; UPDATE seat SET who = 'renamed' WHERE id = 2; DELETE FROM seat WHERE id = 3`)
	process.Kill()
	release()
	process.Restart()
	p.Wait()
	p.holds(`SELECT * FROM seat WHERE id IN (-1, 2, 3, 29000) ORDER BY id`, "-1|old", "2|renamed")
	p.mirrors("seat")
}
