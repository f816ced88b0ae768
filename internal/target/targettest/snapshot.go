package targettest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/target"
)

func snapshotSeesOneStep(r *fixture) {
	ctx := r.Context()
	snapshotter, ok := r.target.(target.Snapshotter)
	if !ok {
		r.Skip("its Begin neither writes nor locks")
	}
	seats := r.seat()
	first := r.change(target.Upsert, seats, "id who", row("1", "Ai"))
	r.write(first)
	step := r.checkpoint(r.subscriber).Step
	snapshot, err := snapshotter.BeginSnapshot(ctx, r.subscriber, step)
	require.NoError(r, err)
	defer snapshot.Rollback(ctx)

	second := r.change(target.Upsert, seats, "id who", row("1", "Bao"))
	written := make(chan struct{})
	go func() {
		defer close(written)
		assert.NoError(r, apply(ctx, r.target, r.subscriber, step, []byte("{}"), second))
	}()
	select {
	case <-written:
	case <-time.After(300 * time.Millisecond): // SQLite without a write-ahead log commits only when no one reads
	}
	found, err := snapshot.Compare(ctx, first)
	require.NoError(r, err)
	require.NotNil(r, found[0].Key)
	require.Empty(r, found[0].Differs)
	snapshot.Rollback(ctx)
	<-written

	_, err = snapshotter.BeginSnapshot(ctx, r.subscriber, step)
	require.ErrorIs(r, err, target.ErrStale)
}
