package workers

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGarbageMayFillTheRoomOfABatchAndNoMore(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 10 << 20: 400, 68 << 20: 150, 85 << 20: 100, 100 << 20: 70, 2 << 30: 50} {
		require.Equal(t, want, gcPercent(live), "%d bytes live", live)
	}
}
