package hub_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestAHugeTransactionGoesInBoundedBatches(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, rooms)
	for _, c := range []struct {
		sql  string
		most int
	}{
		{"INSERT INTO room SELECT i, 'r' FROM generate_series(1, 18) i", tiny.Changes},
		{"UPDATE room SET name = repeat('r', 150)", 2}, // the bytes run out
	} {
		r.db.Exec(c.sql)
		total := 0
		for _, b := range r.drain() {
			require.LessOrEqual(t, b.Entries, c.most)
			total += b.Entries
		}
		require.Equal(t, 18, total)
		r.converged("room")
	}
}

func TestASlowTransactionDelaysNobodyAndIsNotPassed(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, rooms)
	slow := r.db.Session()
	slow.Exec("BEGIN; INSERT INTO room VALUES (1, 'slow')")
	require.Equal(t, []string{"insert room 2"}, r.after("INSERT INTO room VALUES (2, 'fast')"))
	slow.Exec("COMMIT")
	_, err := r.MoveChanges(ctx, time.Now().Add(time.Hour))
	require.NoError(t, err)
	require.Equal(t, []string{"insert room 1"}, r.after("SELECT"))
}

func TestALargeFanOutIsPutOffAndLiveChangesPassIt(t *testing.T) {
	t.Parallel()
	for name, count := range map[string]string{"written down": "11", "past the limit, as a resync": "20"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, tiny, schools+`INSERT INTO guardian VALUES (1, 'old');
				INSERT INTO pupil (id, guardian) SELECT generate_series(1, `+count+`), 1`,
				config.Entity{Name: "ward", Table: "pupil", Query: "SELECT p.id, g.name FROM pupil p JOIN guardian g ON g.id = p.guardian",
					Watch: []config.Watch{{Table: "guardian", Keys: "SELECT id FROM pupil WHERE guardian = :id"}}}, rooms)
			r.db.Exec("UPDATE guardian SET name = 'new'")
			require.False(t, r.batch().Complete)
			r.db.Exec("INSERT INTO room VALUES (1, 'prompt')")
			require.False(t, r.batch().Complete)
			r.converged("room")
			require.True(t, r.entityState("ward").HasPending)

			r.drain()
			require.Equal(t, r.db.Text(`SELECT id, 'new' FROM pupil ORDER BY id::text COLLATE "C"`), r.consume(r.messages(), "ward", ""))
		})
	}
}

func TestABrokenEntityStallsOnlyItselfAndLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools+"INSERT INTO pupil VALUES (1, 'an'), (2, 'bo')", pupils, rooms)
	r.db.Exec("ALTER TABLE pupil RENAME name TO called; DELETE FROM pupil WHERE id = 1; INSERT INTO room VALUES (1, 'r')")
	require.Equal(t, hub.Transformed{Changes: 2, Entries: 1, Messages: 1, Entities: map[string]int{"room": 1}}, r.batch())
	r.converged("room")
	require.Contains(t, r.entityState("pupil").Broken, "name")

	r.db.Exec("UPDATE pupil SET called = 'cy'")
	r.batch()
	_, err := r.MoveChanges(ctx, time.Now().Add(time.Hour))
	require.NoError(t, err)
	r.db.Exec("ALTER TABLE pupil RENAME called TO name")
	testenv.Until(t, "the entity's next try", func() bool { return r.head().HasPending })
	r.drain()
	r.converged("pupil")
	require.Empty(t, r.entityState("pupil").Broken)
}

func TestEachStepMayBeRepeatedAndRaced(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, rooms)
	r.db.Exec("INSERT INTO room SELECT i, 'r' FROM generate_series(1, 22) i")
	first, results := r.head().Batch+1, [3][6]hub.Transformed{}
	var racers sync.WaitGroup
	for i := range results {
		racers.Go(func() {
			h := r.process()
			for n := range results[i] {
				number := first + int64(n)
				for _, step := range []func() error{
					func() (err error) { _, err = h.Scan(ctx, number); return err },
					func() (err error) { results[i][n], err = h.Transform(ctx, number); return err },
					func() (err error) { _, err = h.Publish(ctx, number); return err },
					func() (err error) { _, err = h.MarkNotified(ctx, number); return err },
				} {
					_ = step() // the loser of a race may fail once
					if err := step(); err != nil {
						t.Errorf("batch %d: %v", number, err)
					}
				}
			}
		})
	}
	racers.Wait()
	require.Equal(t, results[0], results[1])
	require.Equal(t, results[0], results[2])
	require.Equal(t, first+5, r.head().Batch)
	versions := map[string]int64{}
	for _, m := range r.messages() {
		for _, e := range m.Entries {
			require.Contains(t, []int64{0, e.Version}, versions[e.Key[0]], "one change in two batches")
			versions[e.Key[0]] = e.Version
		}
	}
	r.converged("room")

	_, err := r.Scan(ctx, first+7)
	require.ErrorIs(t, err, store.ErrNotNextBatch, "batches leave no holes")
	_, err = r.Transform(ctx, first+7)
	require.ErrorIs(t, err, store.ErrNotNextBatch, "a workflow that is ahead of a restored store must end, so that a new one scans")
}

func TestTransformTakesWhatScanStagedAndLeavesLaterChangesToTheNextBatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, rooms)
	r.db.Exec("INSERT INTO room VALUES (1, 'a')")
	number := r.head().Batch + 1
	scanned, err := r.Scan(ctx, number)
	require.NoError(t, err)
	require.Equal(t, hub.Scanned{Changes: 1, Records: 1}, scanned)

	r.db.Exec("INSERT INTO room VALUES (2, 'b')")
	transformed, err := r.Transform(ctx, number)
	require.NoError(t, err)
	require.Equal(t, 1, transformed.Changes)
	require.Equal(t, 1, r.batch().Changes)
}

func TestTransformScansAgainInAProcessWithoutTheStage(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, rooms)
	r.db.Exec("INSERT INTO room VALUES (1, 'a')")
	number := r.head().Batch + 1
	_, err := r.Scan(ctx, number)
	require.NoError(t, err)
	r.db.Exec("INSERT INTO room VALUES (2, 'b')")
	elsewhere, err := r.process().Transform(ctx, number)
	require.NoError(t, err)
	require.Equal(t, hub.Transformed{Changes: 2, Entries: 2, Messages: 1, Complete: true, Entities: map[string]int{"room": 2}}, elsewhere)

	r.db.Exec("UPDATE room SET id = 3 WHERE id = 1")
	_, err = r.Transform(ctx, number+1) // the stage that this process holds is of the batch before
	require.NoError(t, err)
	_, err = r.Publish(ctx, number+1)
	require.NoError(t, err)
	r.converged("room")
}

func TestAStageDoesNotOutliveARestoreOfTheStore(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, rooms)
	for i, restore := range []string{
		"UPDATE tidings_store.batch SET id = 'another' || number",
		"VACUUM FULL tidings_store.hub", // the same head, in a file written anew
	} {
		r.db.Exec(fmt.Sprintf("INSERT INTO room VALUES (%d, 'a')", i))
		next := r.head().Batch + 1
		_, err := r.Scan(ctx, next)
		require.NoError(t, err)
		r.storeDB.Exec(restore)
		_, err = r.Transform(ctx, next)
		require.ErrorContains(t, err, "restored")
		again, err := r.Transform(ctx, next)
		require.NoError(t, err)
		require.Equal(t, 1, again.Entries)
	}
}

func TestARestoredStoreStartsANewEpochAndCatchesUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools+"INSERT INTO room VALUES (1, 'a'), (2, 'b')", rooms)
	backup := r.head()
	r.db.Exec("DELETE FROM room WHERE id = 1; INSERT INTO room VALUES (3, 'c')")
	// The source learns of a batch, and archives its changes, that the store then does not have.
	lost, err := r.source.Scan(ctx, nil, backup.Position, 100, func(source.Changes, source.Snapshot) error { return nil })
	require.NoError(t, err)
	require.NoError(t, r.source.MarkNotified(ctx, backup.Batch+1, lost))
	moved, err := r.source.Archive(ctx, time.Now().Add(time.Hour), 100)
	require.NoError(t, err)
	require.Equal(t, 2, moved)

	r.drain()
	require.NotEqual(t, backup.Epoch, r.head().Epoch)
	require.Equal(t, backup.Batch, r.head().Horizon, "no cursor of the old epoch is served")
	require.Equal(t, "2|b\n3|c", r.consume(r.load("room", ""), "room", ""))
}

func TestARecordThatCannotBePublishedIsReportedAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	split := guardians
	split.Query = "SELECT g.id, p.name, p.district, p.school FROM guardian g JOIN pupil p ON p.guardian = g.id"
	r := newRig(t, hub.DefaultLimits, schools+"INSERT INTO guardian VALUES (9); INSERT INTO pupil VALUES (1, 'an', 'a', '1', 9)",
		pupils, split)
	require.Equal(t, []string{"insert pupil/a/2 2"},
		r.after("INSERT INTO pupil VALUES (2, 'bo', 'a', '2', 9), (3, 'cy', repeat('d', 2000), '1', NULL)"))
	problems, err := r.site.Records().Problems(ctx, 10)
	require.NoError(t, err)
	require.Len(t, problems, 2)
	require.Contains(t, problems[0].Reason, "limit of 2000 bytes")
	require.Contains(t, problems[1].Reason, "disagree on column name")

	require.ElementsMatch(t, []string{"update pupil/a/2 2", "insert guardian/a/2 9"},
		r.after("UPDATE pupil SET name = 'an' WHERE id = 2; DELETE FROM pupil WHERE id = 3"))
	problems, err = r.site.Records().Problems(ctx, 10)
	require.NoError(t, err)
	require.Empty(t, problems)
}

func TestALargeRecordTravelsByReferenceWithinItsScope(t *testing.T) {
	t.Parallel()
	r := newRig(t, hub.DefaultLimits, schools+"INSERT INTO pupil VALUES (1, repeat('学', 40000))", pupils)
	ref := r.messages()[0].Entries[0].Ref
	_, err := r.Prune(ctx, time.Now().Add(time.Hour))
	require.NoError(t, err)
	body, err := r.site.Records().Large(ctx, wire.View{Scope: "a", Entities: []string{"pupil"}}, nil, ref)
	require.NoError(t, err, "a current record's body outlives the log")
	require.Greater(t, len(body), 120_000)
	_, err = r.site.Records().Large(ctx, wire.View{Scope: "a/10", Entities: []string{"pupil"}}, nil, ref)
	require.ErrorIs(t, err, wire.ErrNotFound)

	r.after("DELETE FROM pupil")
	_, err = r.Prune(ctx, time.Now().Add(time.Hour))
	require.NoError(t, err)
	require.Equal(t, "0", r.storeDB.Text("SELECT count(*) FROM tidings_store.large"))
}
