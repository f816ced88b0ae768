package workers

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/workflows"
)

// Replay runs the Replay workflow, and waits for it.
func (t *Temporal) Replay(ctx context.Context, s *site.Site, batch int64) (sent hub.Published, err error) {
	run, err := t.startAtHub(ctx, s, fmt.Sprintf("replay/%d", batch), "Replay", activities.BatchRef{Batch: batch})
	if err != nil {
		return sent, err
	}
	err = run.Get(ctx, &sent)
	return sent, unwrapActivityError(err)
}

// Archive runs the Archive workflow, and waits for it.
func (t *Temporal) Archive(ctx context.Context, s *site.Site) (result workflows.ArchiveResult, err error) {
	run, err := t.startAtHub(ctx, s, "archive", "Archive")
	if err != nil {
		return result, err
	}
	err = run.Get(ctx, &result)
	return result, unwrapActivityError(err)
}

func (t *Temporal) startAtHub(ctx context.Context, s *site.Site, purpose, workflow string, input ...any) (client.WorkflowRun, error) {
	if err := s.NeedHub(); err != nil {
		return nil, err
	}
	if err := status.NeedRunning(ctx, s, health.Hub); err != nil {
		return nil, err
	}
	name := s.Revision.Hub.Name
	options := client.StartWorkflowOptions{ID: name + "/" + purpose + "/" + store.NewID(), TaskQueue: hubQueue(name)}
	return t.start(ctx, options, labels{hub: name}, workflow, input...)
}

// Verify runs a subscriber's Verify workflow, and waits for its findings.
func (t *Temporal) Verify(ctx context.Context, s *site.Site, name string, verify writer.VerifyOptions) (writer.Findings, error) {
	var findings writer.Findings
	if err := status.NeedRunning(ctx, s, name); err != nil {
		return findings, err
	}
	options := client.StartWorkflowOptions{ID: "verify/" + name + "/" + store.NewID(), TaskQueue: verifyQueue(s.Store)}
	input := activities.VerifyInput{Subscriber: name, VerifyOptions: verify}
	run, err := t.start(ctx, options, subscriberLabels(s.Revision, name), "Verify", input)
	if err != nil {
		return findings, err
	}
	if err := run.Get(ctx, nil); err != nil {
		return findings, unwrapActivityError(err)
	}
	saved, err := s.Store.Verifications().Get(ctx, run.GetRunID())
	if err != nil {
		return findings, err
	}
	err = json.Unmarshal(saved.Findings, &findings)
	return findings, err
}

// Unschedule deletes a site's Schedules.
func (t *Temporal) Unschedule(ctx context.Context, s *site.Site) error {
	if err := t.ping(ctx); err != nil {
		return err
	}
	_, err := t.setSchedules(ctx, schedulePrefix(s.Store, s.Revision), nil)
	return err
}

// unwrapActivityError returns an activity's own message, without the ids that Temporal puts around it.
func unwrapActivityError(err error) error {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return activityError{failure}
	}
	return err
}

type activityError struct{ failure *temporal.ApplicationError }

func (e activityError) Error() string { return e.failure.Message() }

func (e activityError) Is(target error) bool {
	return target == errors.ErrUnsupported && e.failure.Type() == activities.Unsupported
}
