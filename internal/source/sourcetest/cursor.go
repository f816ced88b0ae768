package sourcetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// seats returns one statement that inserts count seats with consecutive ids.
func seats(first, count int) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, 'x')", first+i)
	}
	return "INSERT INTO seat VALUES " + strings.Join(rows, ", ")
}

func idOrderIsNotCommitOrder(r *Rig) {
	r.Seat()
	slow := r.DB.Session()
	slow.Exec("BEGIN; INSERT INTO seat VALUES (1, 'slow')")
	r.DB.Exec("INSERT INTO seat VALUES (2, 'fast')")
	assert.Equal(r.T, []string{"2|fast"}, r.Live("seat"))
	slow.Exec("UPDATE seat SET who = 'last' WHERE id = 2; COMMIT")
	assert.Equal(r.T, []string{"1|slow", "2|last"}, r.Live("seat"))

	slow.Exec("BEGIN; INSERT INTO seat VALUES (3, 'slow')")
	r.DB.Exec("INSERT INTO seat VALUES (4, 'fast')")
	slow.Exec("DELETE FROM seat WHERE id = 4; COMMIT")
	var ops []source.Op
	for _, c := range r.Scan(10, nil).List {
		if c.Key[0] == "4" {
			ops = append(ops, c.Op)
		}
	}
	assert.Equal(r.T, []source.Op{source.Insert, source.Delete}, ops)
}

func longTransactionDelaysNobody(r *Rig) {
	r.Seat()
	long, other := r.DB.Session(), r.DB.Session()
	long.Exec("BEGIN; SAVEPOINT s; INSERT INTO seat VALUES (10, 'long'); RELEASE SAVEPOINT s")
	other.Exec("BEGIN; INSERT INTO seat VALUES (11, 'undone'); ROLLBACK")
	assert.Zero(r.T, r.Backlog())
	other.Exec("INSERT INTO seat VALUES (12, 'prompt')")
	assert.Equal(r.T, 1, r.Backlog())
	assert.Equal(r.T, []string{"insert seat 12"}, r.Changes())
	assert.Empty(r.T, r.Changes())
	long.Exec("COMMIT")
	assert.Equal(r.T, 1, r.Backlog())
	assert.Equal(r.T, []string{"insert seat 10"}, r.Changes())
	assert.Zero(r.T, r.Backlog())
}

func largeTransactionComesInPages(r *Rig) {
	r.Seat()
	r.DB.Exec(seats(1, 250))
	backlog, err := r.Source.Backlog(r.T.Context(), r.Position, 7)
	require.NoError(r.T, err)
	assert.Equal(r.T, 7, backlog.Changes)
	assert.WithinDuration(r.T, time.Now(), backlog.Oldest, 10*time.Minute)

	seen := map[string]bool{}
	for page := range 3 {
		changes := r.Scan(100, nil)
		assert.Len(r.T, changes.List, 100)
		assert.Equal(r.T, page == 2, changes.Drained)
		assert.WithinDuration(r.T, time.Now(), changes.Oldest, 10*time.Minute)
		for _, c := range changes.List {
			seen[c.Key[0]] = true
		}
		if page == 0 {
			r.DB.Exec(seats(251, 50))
		}
		assert.Equal(r.T, 200-100*page, r.Backlog())
	}
	assert.Len(r.T, seen, 300)
}

func scanReadsOneState(r *Rig) {
	r.Seat()
	r.DB.Exec("INSERT INTO seat VALUES (1, 'v1'), (2, 'v1')")
	app := r.DB.Session()
	app.Exec(r.Engine.ShortLockTimeout)
	r.Scan(10, func(_ source.Changes, snap source.Snapshot) {
		for _, write := range []string{
			"UPDATE seat SET who = 'v2' WHERE id = 1", "DELETE FROM seat WHERE id = 2", "INSERT INTO seat VALUES (3, 'v2')",
		} {
			app.Exec(write)
			rows, err := r.Read(snap, "seat", wire.Key{"1"}, wire.Key{"2"}, wire.Key{"3"})
			require.NoError(r.T, err)
			assert.Equal(r.T, []string{"1|v1", "2|v1"}, rows)
		}
	})
	assert.Equal(r.T, []string{"delete seat 2", "insert seat 3", "update seat 1"}, r.Changes())
}

func positionMayBeThrownAway(r *Rig) {
	r.Seat()
	r.DB.Exec(seats(1, 2))
	r.Peek(func(source.Snapshot) {})
	failure := errors.New("the store is down")
	_, err := r.Source.Scan(r.T.Context(), r.Entities, r.Position, 10, func(source.Changes, source.Snapshot) error { return failure })
	assert.ErrorIs(r.T, err, failure)
	r.Source = r.Open(source.Options{URL: r.DB.URL, Hub: "edu"})
	assert.Equal(r.T, []string{"insert seat 1", "insert seat 2"}, r.Changes())
}

// interleavedTransactionsLoseNothing mixes writers, small scans and the archive at random, and
// expects each committed change exactly once.
func interleavedTransactionsLoseNothing(r *Rig) {
	r.Seat()
	type writer struct {
		*testenv.Session
		ids []string
	}
	random := rand.New(rand.NewPCG(1, 2))
	next := 0
	writers := make([]writer, 4)
	for i := range writers {
		writers[i].Session = r.DB.Session()
		writers[i].Exec("BEGIN")
	}
	var committed, taken []string
	archived := 0
	scan := func(limit int) {
		changes := r.Scan(limit, nil)
		for _, c := range changes.List {
			taken = append(taken, c.Key[0])
		}
		require.Equal(r.T, len(taken) == len(committed), changes.Drained)
		require.Equal(r.T, len(committed)-len(taken), r.Backlog())
	}
	for range 400 {
		w := &writers[random.IntN(len(writers))]
		roll := random.IntN(20)
		switch {
		case roll < 8:
			count := 1 + random.IntN(3)
			w.Exec(seats(next, count))
			for range count {
				w.ids = append(w.ids, strconv.Itoa(next))
				next++
			}
		case roll < 12:
			w.Exec("COMMIT; BEGIN")
			committed = append(committed, w.ids...)
			w.ids = nil
		case roll < 13:
			w.Exec("ROLLBACK; BEGIN")
			w.ids = nil
		case roll < 18:
			scan(1 + random.IntN(5))
		default:
			r.Notify()
			archived += r.Archive()
			require.Equal(r.T, r.inWorkTable(len(taken)), archived)
		}
	}
	scan(10_000)
	assert.ElementsMatch(r.T, committed, taken)
}

func archiveTakesOnlyNotified(r *Rig) {
	r.Seat()
	slow := r.DB.Session()
	slow.Exec("BEGIN; INSERT INTO seat VALUES (9, 'slow')")
	r.DB.Exec("INSERT INTO seat VALUES (1, 'v1')")
	r.Changes()
	assert.Zero(r.T, r.Archive(), "taken is not notified")
	r.DB.Exec("UPDATE seat SET who = 'v2' WHERE id = 1")
	r.Notify()
	assert.Equal(r.T, 1, r.Archive())
	slow.Exec("COMMIT")
	assert.Zero(r.T, r.Archive())
	earlier := r.Position
	assert.Equal(r.T, []string{"1|v2", "9|slow"}, r.Live("seat"))

	r.Notify()
	require.NoError(r.T, r.Source.MarkNotified(r.T.Context(), 1, earlier))
	assert.Equal(r.T, 2, r.Archive(), "a late repeat moves nothing back")
	assert.Equal(r.T, "0|3",
		r.DB.Text(fmt.Sprintf("SELECT (SELECT count(*) FROM %s), count(DISTINCT id) FROM %[1]s_archive", r.Engine.Work)))
}

func historyAgeAndPruning(r *Rig) {
	r.Seat()
	ctx := r.T.Context()
	past, future := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	count := func(n int, err error) int {
		require.NoError(r.T, err)
		return n
	}
	r.DB.Exec(seats(1, 2) + "; UPDATE seat SET who = 'y' WHERE id = 1")
	r.Changes()
	r.Notify()
	assert.Zero(r.T, count(r.Source.Archive(ctx, past, 10)))
	assert.Equal(r.T, 2, count(r.Source.Archive(ctx, future, 2)))
	assert.Equal(r.T, 1, count(r.Source.Archive(ctx, future, 2)))
	r.DB.Exec("DELETE FROM seat")

	size, err := r.Source.(source.ArchiveSizer).ArchiveBytes(ctx)
	require.NoError(r.T, err)
	assert.Positive(r.T, size)

	traces, err := r.Source.History(ctx, r.Entities[0], wire.Key{"1"}, 2)
	require.NoError(r.T, err)
	require.Len(r.T, traces, 2)
	assert.Equal(r.T, "2 false 3 true", fmt.Sprint(traces[0].Type, traces[0].Archived, traces[1].Type, traces[1].Archived))
	assert.Greater(r.T, traces[0].ID, traces[1].ID)
	assert.WithinDuration(r.T, time.Now(), traces[0].At, 10*time.Minute)

	assert.Zero(r.T, count(r.Source.Prune(ctx, past, 10)))
	assert.Equal(r.T, 2, count(r.Source.Prune(ctx, future, 2)))
	assert.Equal(r.T, 1, count(r.Source.Prune(ctx, future, 2)))
	assert.Equal(r.T, 2, r.Backlog())
}

func restoredStoreIsARewind(r *Rig) {
	r.Seat()
	r.DB.Exec(seats(1, 1))
	r.Changes()
	backup := r.Position
	r.DB.Exec(seats(2, 1))
	r.Changes()
	r.Notify()
	require.Equal(r.T, 2, r.Archive())

	r.Position = backup
	r.RequireRewound()
	r.DB.Exec(seats(3, 1))
	r.StartOver()
	r.DB.Exec(seats(4, 1))
	assert.Contains(r.T, r.Changes(), "insert seat 4")
	r.Notify()
	assert.Equal(r.T, 2, r.Archive())
}

func foreignPositionIsARewind(r *Rig) {
	other := NewRig(r.T, r.Engine, r.Engine.Database(r.T))
	r.Seat()
	other.Seat()
	r.DB.Exec(seats(1, 1))
	other.DB.Exec(seats(1, 1))
	other.Changes()
	for _, foreign := range []source.Position{other.Position, source.Position("of another engine")} {
		r.Position = foreign
		r.RequireRewound()
		r.Notify()
		assert.Zero(r.T, r.Archive())
	}
}

func unusedOriginDisturbsNothing(r *Rig) {
	r.Seat()
	r.DB.Exec(seats(1, 1))
	_, err := r.Source.Origin(r.T.Context())
	require.NoError(r.T, err)
	assert.Zero(r.T, r.Archive())
	assert.Equal(r.T, []string{"insert seat 1"}, r.Changes())
}
