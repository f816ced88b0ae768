package health_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/monitoring/health"
)

func TestAStallIsShownFromItsFirstFailureUntilItHeals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board, start, tries := health.NewBoard(), time.Now(), 0
		require.True(t, board.RetryUntilOK(t.Context(), "east", "write", func(context.Context) error {
			tries++
			if tries < 100 {
				return errors.New("out of reach")
			}
			stalls := board.Report().Stalls
			require.Len(t, stalls, 1)
			require.Equal(t, "out of reach", stalls[0].Reason)
			require.Equal(t, start, stalls[0].Since)
			return nil
		}))
		require.Empty(t, board.Report().Stalls)
	})
}

func TestAStallIsDroppedOnceNobodyHereRetriesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board, failure := health.NewBoard(), errors.New("out of reach")
		stopped, stop := context.WithCancel(t.Context())
		stop()
		board.Note(stopped, "north", "write", failure)
		board.Note(t.Context(), "east", "write", failure)
		board.Note(t.Context(), "west", "write", failure)
		board.Runs("west", false)
		require.Len(t, board.Report().Stalls, 1)

		time.Sleep(2 * time.Minute) // of the bubble's clock
		require.Empty(t, board.Report().Stalls)
	})
}

func TestAReasonLeavesOutThePortOfEachTry(t *testing.T) {
	board := health.NewBoard()
	board.Note(t.Context(), "east", "broker", errors.New("broker: read tcp [::1]:59762->[::1]:1883: i/o timeout"))
	require.Equal(t, "broker: read tcp [::1]:1883: i/o timeout", board.Report().Stalls[0].Reason)
}
