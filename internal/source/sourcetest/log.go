package sourcetest

import (
	"context"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/source"
)

func writesLeaveNoTrace(r *Rig) {
	r.Seat()
	r.DB.Exec(seats(1, 2) + "; DELETE FROM seat WHERE id = 1")
	taken := r.Scan(10, nil)
	assert.Len(r.T, taken.List, 3)
	assert.WithinDuration(r.T, time.Now(), taken.Oldest, 10*time.Minute)
	assert.Equal(r.T, "0", r.DB.Text("SELECT count(*) FROM "+r.Engine.Work))
	r.DB.Exec("TRUNCATE TABLE seat")
	assert.Equal(r.T, []string{"whole seat"}, r.Changes())
}

func readingResumes(r *Rig) {
	r.Seat()
	slow := r.DB.Session()
	slow.Exec("BEGIN; " + seats(1, 1))
	r.DB.Exec(seats(2, 1))
	assert.Equal(r.T, []string{"insert seat 2"}, r.Changes())
	r.StopReading()
	slow.Exec("COMMIT")
	r.DB.Exec(seats(3, 1))
	r.ResumeReading()
	assert.Equal(r.T, []string{"insert seat 1", "insert seat 3"}, r.Changes())
}

func oneProcessReads(r *Rig) {
	r.Seat()
	r.DB.Exec(seats(1, 1))
	require.Equal(r.T, 1, r.Backlog())
	r.spool.mu.Lock()
	through := r.spool.through
	r.spool.mu.Unlock()
	other := r.Open(source.Options{URL: r.DB.URL, Hub: "edu"}).(source.LogReader)
	ctx, cancel := context.WithTimeout(r.T.Context(), logTimeout)
	defer cancel()
	err := other.ReadLog(ctx, r.Entities, through, func(source.LogChunk) (bool, error) { return false, nil })
	assert.ErrorIs(r.T, err, source.ErrLogBusy)
	r.DB.Exec(seats(2, 1))
	assert.Equal(r.T, []string{"insert seat 1", "insert seat 2"}, r.Changes())
}

func snapshotShowsNoLaterCommit(r *Rig) {
	r.Seat()
	slow := r.DB.Session()
	slow.Exec("BEGIN; " + seats(1, 1))
	r.Peek(func(snap source.Snapshot) {
		for _, commit := range []string{"COMMIT", seats(2, 1)} {
			slow.Exec(commit)
			chunks, err := r.spool.await(r.T.Context(), r.Log(), r.Log().LogEnd)
			require.NoError(r.T, err)
			require.NotEmpty(r.T, chunks)
			shown, err := snap.(source.LogSnapshot).Shows(r.T.Context(), chunks[len(chunks)-1].Fence)
			require.NoError(r.T, err)
			assert.False(r.T, shown, commit)
		}
	})
	assert.Equal(r.T, []string{"1|x", "2|x"}, r.Live("seat"))
}
