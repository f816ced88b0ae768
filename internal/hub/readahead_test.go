package hub_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// scanCounter is a source that counts the scans which have ended.
type scanCounter struct {
	source.Source
	scans atomic.Int64
}

func (s *scanCounter) ScansAhead() {}

func (s *scanCounter) Scan(
	ctx context.Context, entities []source.Entity, after source.Position, limit int, read func(source.Changes, source.Snapshot) error,
) (source.Position, error) {
	defer s.scans.Add(1)
	return s.Source.Scan(ctx, entities, after, limit, read)
}

func (r *rig) countScans() *scanCounter {
	counter := &scanCounter{Source: r.source}
	r.Hub = hub.New(r.site, counter, r.broker, r.limits)
	return counter
}

func (s *scanCounter) await(t *testing.T, scans int64) {
	testenv.Until(t, "the scan ahead", func() bool { return s.scans.Load() == scans })
}

func TestABacklogIsReadAheadAndOnlyOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, rooms)
	counter := r.countScans()
	r.db.Exec("INSERT INTO room SELECT i, 'r' FROM generate_series(1, 14) i")
	r.batch()
	counter.await(t, 2)
	require.Len(t, r.drain(), 3)
	require.EqualValues(t, 4, counter.scans.Load())
	r.converged("room")
}

func TestABatchThatWasReadAheadIsNotCompleteWithoutALaterChange(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, rooms)
	counter := r.countScans()
	r.db.Exec("INSERT INTO room SELECT i, 'r' FROM generate_series(1, 5) i")
	r.batch()
	counter.await(t, 2)
	r.db.Exec("UPDATE room SET name = 'later' WHERE id = 1")
	require.True(t, r.batch().Complete)
	r.converged("room")
}

func TestAResyncThatIsAskedForOvertakesWhatWasReadAhead(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, rooms)
	counter := r.countScans()
	r.db.Exec("INSERT INTO room SELECT i, 'r' FROM generate_series(1, 5) i")
	r.batch()
	counter.await(t, 2)
	require.NoError(t, r.Resync(ctx, nil))
	r.batch()
	require.Positive(t, counter.scans.Load()-2, "the batch was scanned again")
	r.drain()
	r.converged("room")
}

func TestATruncateInABacklogRemovesWhatTheBatchBeforeItPublished(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, rooms)
	counter := r.countScans()
	r.db.Exec("INSERT INTO room SELECT i, 'r' FROM generate_series(1, 5) i")
	number := r.head().Batch + 1
	_, err := r.Scan(ctx, number)
	require.NoError(t, err)
	r.db.Exec("TRUNCATE room")

	blocker := r.storeDB.Session()
	blocker.Exec("BEGIN; SELECT FROM tidings_store.hub FOR UPDATE")
	transformed := make(chan error)
	go func() {
		_, err := r.Transform(ctx, number)
		transformed <- err
	}()
	counter.await(t, 2)
	blocker.Exec("COMMIT")
	require.NoError(t, <-transformed)
	r.drain()
	r.converged("room")
}

func TestALoadInRangesPublishesEachRecordOnceWithinTheLimits(t *testing.T) {
	t.Parallel()
	limits := hub.Limits{Changes: 4, Deferred: 10, QuietLoad: 30, Bytes: 2000, Waiting: 3}
	r := newRig(t, limits, `
		CREATE TABLE seat (id int, hall text, name text, PRIMARY KEY (hall, id));
		CREATE TABLE spare () INHERITS (seat);
		INSERT INTO seat SELECT i, i % 3, repeat('s', CASE i % 3 WHEN 2 THEN 200 ELSE 1 END) FROM generate_series(1, 150) i;
		INSERT INTO spare SELECT * FROM seat WHERE id % 2 = 0`, config.Entity{Name: "seat", Table: "seat"})
	keys := map[string]int{}
	batches := map[int64]int{}
	for _, m := range r.messages() {
		for _, e := range m.Entries {
			keys[e.Key.String()]++
			batches[e.Version]++
		}
	}
	require.Len(t, keys, 150)
	for key, times := range keys {
		require.Equal(t, 1, times, key)
	}
	for _, entries := range batches {
		require.LessOrEqual(t, entries, limits.Deferred+limits.QuietLoad)
	}
	require.Greater(t, len(batches), 6, "the bytes run out among the long rows")
}
