package workers

import (
	"context"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// tolerateSlowHeartbeat leaves it to the server to give up an activity. The SDK allows a heartbeat one second, and cancels
// the activity if it has no answer by then. Here the heartbeat gets as long as any call, and one that is lost is ignored.
// If the server does time the activity out, it refuses the next heartbeat, and that cancels the activity.
func tolerateSlowHeartbeat(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if method != workflowservice.WorkflowService_RecordActivityTaskHeartbeat_FullMethodName {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer stop()
	err := invoke(ctx, method, request, reply, conn, options...)
	switch status.Code(err) {
	case codes.DeadlineExceeded, codes.Unavailable, codes.ResourceExhausted:
		return nil
	default:
		return err
	}
}
