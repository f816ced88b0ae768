package workers

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestOnlyTheSitesAppliesOnAnotherQueueAreEnded(t *testing.T) {
	t.Parallel()
	ctx, temporal := t.Context(), dialShared(t)
	home := store.Site{UID: "home"}
	h := newHost(&site.Site{Store: home}, temporal, nil, "")
	own, left, foreign := h.queue(), applyQueue(home, "east"), applyQueue(store.Site{UID: "away"}, "east")
	for _, queue := range []string{own, foreign, left} {
		_, err := temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: queue, TaskQueue: queue}, "Apply")
		require.NoError(t, err)
	}
	isOpen := func(id string) bool {
		found, err := temporal.DescribeWorkflow(ctx, id, "")
		require.NoError(t, err)
		return found.Status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING
	}
	testenv.Until(t, "the leftover is ended", func() bool {
		h.endLeftovers(ctx)
		return !isOpen(left)
	})
	require.True(t, h.endIfAbandoned(ctx, own, ""))
	require.True(t, isOpen(own))
	require.True(t, isOpen(foreign))
}
