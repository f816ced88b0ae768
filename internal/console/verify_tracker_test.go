package console

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARepairIsAcceptedDuringAVerify(t *testing.T) {
	var tracker verifyTracker
	require.True(t, tracker.begin("north", false))
	require.False(t, tracker.begin("north", false))
	require.True(t, tracker.begin("north", true))
	require.False(t, tracker.begin("north", true))

	tracker.end("north", false, nil)
	require.False(t, tracker.begin("north", false), "the repair verifies too")
	tracker.end("north", true, errors.New("the target is down"))
	require.Equal(t, "the target is down", tracker.of([]string{"north"})[0].Failure)
	require.True(t, tracker.begin("north", true))
	require.Len(t, tracker.of([]string{"north"}), 1)
}
