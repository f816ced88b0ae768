package activities

import (
	"context"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/telemetry"
	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// measure hands an attempt to the metrics and the traces. The ids of Batch and Apply workflows start
// with the hub's name.
func measure(ctx context.Context, role string, started time.Time, in, out any, failed bool) {
	info := activity.GetInfo(ctx)
	s := telemetry.Step{Name: info.ActivityType.Name, Role: role, Workflow: info.WorkflowExecution.ID, Attempt: info.Attempt, Started: started, Failed: failed}
	s.Hub, _, _ = strings.Cut(s.Workflow, "/")
	switch in := in.(type) {
	case int64:
		if s.Workflow == s.Hub+"/batch/"+strconv.FormatInt(in, 10) {
			s.First, s.Last = in, in
		}
	case subscriber.Job:
		if in.Task == subscriber.Deliver && !in.Loading && in.Last > in.After {
			s.First, s.Last = in.After+1, in.Last
		}
	}
	var c telemetry.Counts
	switch out := out.(type) {
	case hub.Transformed:
		c.Transformed = out
	case hub.Published:
		c.Published = out
	case writer.Result:
		c.Applied = out
	}
	telemetry.Record(s, c)
}
