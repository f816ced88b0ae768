package status_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
)

func TestTheHubLearnsWhyARemoteSubscriberFetchesNothing(t *testing.T) {
	r := newRig(t)
	teller := status.NewTeller(r.Site, func(string) bool { return true })
	told := func() status.ConsumerStatus {
		require.NoError(t, r.board.Post(t.Context(), r.Store))
		require.NoError(t, teller.Tell(t.Context()))
		consumers, err := status.ReadConsumers(t.Context(), r.Site)
		require.NoError(t, err)
		require.Len(t, consumers, 1)
		return consumers[0]
	}
	assert.Equal(t, "far", told().Name)

	r.board.Note(t.Context(), "far", "follow", errors.New("the disk is full"))
	stalled := told()
	assert.Equal(t, status.Stalled, stalled.State)
	assert.Equal(t, []string{"the disk is full"}, stalled.Stalls)
	assert.True(t, stalled.NeedsAttention())
	r.board.Note(t.Context(), "far", "follow", nil)
	assert.Empty(t, told().Stalls)

	r.targetDown.Store(true)
	assert.Equal(t, status.Stalled, told().State)
	r.targetDown.Store(false)

	require.NoError(t, admin.Pause(t.Context(), r.latest(), admin.PauseTarget{Subscriber: "far"}, true))
	assert.Equal(t, status.Paused, told().State)
}
