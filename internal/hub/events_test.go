package hub_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
)

var notices = config.Entity{Name: "notice", Events: true, Window: config.Duration(time.Hour)}

// emit spells a call that sends {"n":n}, with any further arguments.
func emit(scope string, n int, more string) string {
	return fmt.Sprintf(`SELECT tidings.emit('notice', '%s', '{"n":%d}'%s);`, scope, n, more)
}

// events runs SQL, lets a span of time pass for held events, and returns every event sent so far as
// its scope and its numbers.
func (r *rig) events(sql string, later time.Duration) (sent []string) {
	r.after(sql)
	require.NoError(r.t, r.site.Events().Release(ctx, time.Now().Add(later)))
	for r.drain(); r.head().HasReleasedEvents; {
		r.batch()
	}
	type numbered struct {
		N int `json:"n"`
	}
	for _, m := range r.messages() {
		for _, e := range m.Entries {
			var data struct {
				numbered
				Events []numbered `json:"events"`
			}
			require.Equal(r.t, wire.Event, e.Op)
			require.NoError(r.t, json.Unmarshal(e.Data, &data))
			if data.Events != nil {
				sent = append(sent, fmt.Sprint(m.Scope, " ", data.Events))
			} else {
				sent = append(sent, fmt.Sprint(m.Scope, " ", data.N))
			}
		}
	}
	return sent
}

func (r *rig) eventCounts() map[store.EventOutcome]int64 {
	counts, err := r.site.Events().Counts(ctx, "", time.Time{})
	require.NoError(r.t, err)
	sums := map[store.EventOutcome]int64{}
	for _, c := range counts {
		sums[c.Outcome] += c.Events
	}
	return sums
}

func TestEachCommittedEventIsSentOnceAndInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, notices)
	r.db.Exec("BEGIN;" + emit("a", 0, "") + "ROLLBACK")
	var sql string
	var want []string
	for _, n := range []int{1, 1, 2, 3, 4, 5, 6, 7, 8, 9} {
		sql, want = sql+emit("a/1", n, ""), append(want, fmt.Sprint("a/1 ", n))
	}
	require.Equal(t, want, r.events(sql, 0))
	require.NoError(t, r.Resync(ctx, nil))
	require.Equal(t, want, r.events("SELECT", 0))
	require.Empty(t, r.load("notice", ""), "a first load has no events")
}

func TestAScheduledEventWaitsAndMayBeCancelledUntilItIsDue(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, notices)
	in := func(hours int) string { return fmt.Sprintf(", deliver_at => now() + interval '%d h'", hours) }
	require.Equal(t, []string{"a 0"}, r.events(emit("a", 3, in(3))+emit("a", 1, in(1))+emit("b", 2, in(2))+emit("a", 0, in(-1)), 0))
	next, err := r.NextRelease(ctx)
	require.NoError(t, err)
	require.WithinDuration(t, time.Now().Add(time.Hour), next, 10*time.Minute)

	held, err := r.site.Events().Waiting(ctx, "", 10)
	require.NoError(t, err)
	require.Len(t, held, 3)
	require.ErrorIs(t, r.CancelEvent(ctx, "a", held[1].ID), wire.ErrNotFound, "it is another scope's")
	require.NoError(t, r.CancelEvent(ctx, "b", held[1].ID))
	require.NoError(t, r.site.Events().Release(ctx, held[0].DueAt))
	require.ErrorIs(t, r.CancelEvent(ctx, "a", held[0].ID), wire.ErrNotFound, "it may be on its way")

	require.Equal(t, []string{"a 0", "a 1"}, r.events("SELECT", 150*time.Minute))
	require.Equal(t, []string{"a 0", "a 1", "a 3"}, r.events("SELECT", 4*time.Hour))
	require.Equal(t, map[store.EventOutcome]int64{store.Scheduled: 3, store.Cancelled: 1, store.Published: 3}, r.eventCounts())
}

func TestEventsWithOneMergeKeyAndScopeMakeOneDigestForEachWindow(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, notices)
	const k = ", merge_key => 'k'"
	require.Empty(t, r.events(emit("a", 1, k)+emit("b", 2, k)+emit("a", 3, k)+emit("a", 4, ", merge_key => 'other'")+emit("a", 5, k), 0))
	require.Empty(t, r.events(emit("a", 6, k)+emit("a", 7, k)+emit("a", 8, k+", deliver_at => now() + interval '90 min'"), 0))
	require.ElementsMatch(t, []string{"a [{1} {3} {5} {6} {7}]", "b [{2}]", "a [{4}]", "a [{8}]"}, r.events("SELECT", 3*time.Hour))
}

func TestAMergedEventMayBeCancelledUntilItsWindowCloses(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, notices)
	const k = ", merge_key => 'k'"
	require.Empty(t, r.events(emit("a", 1, k)+emit("a", 2, k+", deliver_at => now() + interval '1 min'")+
		emit("a", 3, k+", deliver_at => now() + interval '30 min'"), 10*time.Minute))
	held, err := r.site.Events().Waiting(ctx, "", 10)
	require.NoError(t, err)
	require.NoError(t, r.CancelEvent(ctx, "", held[1].ID))
	require.NoError(t, r.site.Events().Release(ctx, held[0].DueAt))
	require.ErrorIs(t, r.CancelEvent(ctx, "", held[2].ID), wire.ErrNotFound, "its digest may be on its way")
	require.Equal(t, []string{"a [{1} {3}]"}, r.events("SELECT", 0))
}

func TestAnEventThatIsTooLateIsDroppedAndCounted(t *testing.T) {
	t.Parallel()
	def := notices
	def.Expire = config.Duration(time.Nanosecond)
	r := newRig(t, tiny, schools, def)
	require.Equal(t, []string{"a 2"}, r.events(emit("a", 1, "")+emit("a", 2, ", deliver_at => now() + interval '1 h'"), 2*time.Hour))
	require.Equal(t, map[store.EventOutcome]int64{store.Expired: 1, store.Scheduled: 1, store.Published: 1}, r.eventCounts())
}

func TestAPausedEntityLosesNoEvent(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, notices)
	require.Empty(t, r.events(emit("a", 1, ", deliver_at => now() + interval '1 h'"), 0))
	ids, err := r.site.Entities().IDs(ctx)
	require.NoError(t, err)
	require.NoError(t, r.site.Entities().SetPaused(ctx, ids["notice"], true))
	require.NoError(t, r.site.Events().Release(ctx, time.Now().Add(2*time.Hour)))
	r.db.Exec(emit("a", 2, ""))
	require.Zero(t, r.batch().Messages)
	head := r.head()
	require.False(t, head.HasPending || head.HasReleasedEvents, "a paused entity starts no batches")

	require.NoError(t, r.site.Entities().SetPaused(ctx, ids["notice"], false))
	require.Equal(t, []string{"a 1", "a 2"}, r.events("SELECT", 0))
}
