package targettest

import (
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/target"
)

func snapshotHoldsUpNoStep(r *fixture) {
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

	r.write(r.change(target.Upsert, seats, "id who", row("1", "Bao")))
	found, err := snapshot.Compare(ctx, first)
	require.NoError(r, err)
	require.NotNil(r, found[0].Key)
	require.Empty(r, found[0].Differs)

	_, err = snapshotter.BeginSnapshot(ctx, r.subscriber, step)
	require.ErrorIs(r, err, target.ErrStale)
}
