package workers

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestASlowHeartbeatCancelsNoActivity(t *testing.T) {
	t.Parallel()
	var delayed atomic.Bool
	delay := func(
		ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if method == workflowservice.WorkflowService_RecordActivityTaskHeartbeat_FullMethodName {
			time.Sleep(1200 * time.Millisecond)
			delayed.Store(true)
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	interceptors := grpc.WithChainUnaryInterceptor(tolerateSlowHeartbeat, delay)
	c, err := client.Dial(client.Options{
		HostPort:          testenv.Temporal(t).Address,
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{interceptors}},
	})
	require.NoError(t, err)
	defer c.Close()

	beat := func(ctx context.Context) error {
		activity.RecordHeartbeat(ctx)
		return ctx.Err()
	}
	once := func(ctx workflow.Context) error {
		options := workflow.ActivityOptions{StartToCloseTimeout: time.Minute, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1}}
		return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), "Beat").Get(ctx, nil)
	}
	w := worker.New(c, t.Name(), workerOptions)
	w.RegisterActivityWithOptions(beat, activity.RegisterOptions{Name: "Beat"})
	w.RegisterWorkflowWithOptions(once, workflow.RegisterOptions{Name: "Once"})
	require.NoError(t, w.Start())
	defer w.Stop()
	run, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: t.Name()}, "Once")
	require.NoError(t, err)
	require.NoError(t, run.Get(t.Context(), nil))
	require.True(t, delayed.Load())
}
