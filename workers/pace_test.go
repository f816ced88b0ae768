package workers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPaceBoundsATrickleAndDelaysNoLoneChange(t *testing.T) {
	var p pace
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	batchesInAMinute := func(changes int) (n int) {
		for end := now.Add(time.Minute); now.Before(end); n++ {
			now = p.next(now, changes)
		}
		return n
	}
	require.InDelta(t, 320, batchesInAMinute(1), 1)
	require.Equal(t, 1200, batchesInAMinute(fullBatch))
	for range 100 {
		require.Equal(t, now.Add(minBatchGap), p.next(now, 1))
		now = now.Add(250 * time.Millisecond)
	}
}
