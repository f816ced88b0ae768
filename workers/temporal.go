package workers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"golang.org/x/sync/semaphore"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/store"
)

const (
	callTimeout       = 5 * time.Second
	subscribersAtOnce = 4
)

// The search attributes of workflows.
var (
	hubAttribute        = temporal.NewSearchAttributeKeyKeyword("TidingsHub")
	subscriberAttribute = temporal.NewSearchAttributeKeyKeyword("TidingsSubscriber")
	batchAttribute      = temporal.NewSearchAttributeKeyInt64("TidingsBatch")
)

func hubQueue(hub string) string { return "tidings-" + hub }

func subscriberQueue(s store.Site, name string) string { return "tidings-apply-" + name + "-" + s.UID }

// NameBuild puts the program's version into workflow histories. Otherwise the first worker to start
// hashes the whole executable for a name.
func NameBuild(version string) { worker.SetBinaryChecksum("tidings " + version) }

// Temporal is one namespace of a Temporal server.
type Temporal struct {
	client.Client
	settings config.Temporal

	registerAt atomic.Int64 // when the search attributes may next be registered, in Unix seconds
	searchable atomic.Bool

	// turns keeps hundreds of subscribers from asking Temporal for everything at once, which would starve the hub.
	turns *semaphore.Weighted
}

// NewTemporal does not connect yet.
func NewTemporal(file *config.File) (*Temporal, error) {
	t := &Temporal{settings: file.Temporal, turns: semaphore.NewWeighted(subscribersAtOnce)}
	options := client.Options{
		HostPort: t.settings.Address, Namespace: t.settings.Namespace, Logger: log.NewStructuredLogger(slog.New(demoted{slog.Default().Handler()})),
		ConnectionOptions: client.ConnectionOptions{TLS: t.settings.TLS.Client()},
	}
	if t.settings.APIKey != "" {
		options.Credentials = client.NewAPIKeyStaticCredentials(string(t.settings.APIKey))
	}
	var err error
	t.Client, err = client.NewLazyClient(options)
	return t, t.failed(err)
}

// failed names the server in an error.
func (t *Temporal) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("temporal %s: %w", t.settings.Address, err)
}

func (t *Temporal) ping(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	_, err := t.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: t.settings.Namespace})
	return t.failed(err)
}

// Check tries the server and the namespace.
func (t *Temporal) Check(ctx context.Context) admin.CheckResult {
	return admin.NewCheckResult("temporal "+t.settings.Address, t.ping(ctx), "check that the server runs there and has the namespace "+t.settings.Namespace)
}

// start begins a workflow, or finds it running. Its search attributes are left out while the server
// does not know them, since the sync matters more than the search.
func (t *Temporal) start(ctx context.Context, o client.StartWorkflowOptions, attributes []temporal.SearchAttributeUpdate, workflow string, input ...any) (client.WorkflowRun, error) {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	o.EnableEagerStart, o.WorkflowTaskTimeout = true, callTimeout
	if t.registered(ctx) {
		searchable := o
		searchable.TypedSearchAttributes = temporal.NewSearchAttributes(attributes...)
		run, err := t.ExecuteWorkflow(ctx, searchable, workflow, input...)
		if _, unknown := errors.AsType[*serviceerror.InvalidArgument](err); !unknown {
			return run, t.failed(err)
		}
		t.searchable.Store(false)
	}
	run, err := t.ExecuteWorkflow(ctx, o, workflow, input...)
	return run, t.failed(err)
}

// registered adds the search attributes to the namespace, trying at most every few seconds.
func (t *Temporal) registered(ctx context.Context) bool {
	now := time.Now().Unix()
	if at := t.registerAt.Load(); t.searchable.Load() || now < at || !t.registerAt.CompareAndSwap(at, now+10) {
		return t.searchable.Load()
	}
	_, err := t.OperatorService().AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{
		Namespace: t.settings.Namespace,
		SearchAttributes: map[string]enums.IndexedValueType{
			hubAttribute.GetName(): hubAttribute.GetValueType(), subscriberAttribute.GetName(): subscriberAttribute.GetValueType(),
			batchAttribute.GetName(): batchAttribute.GetValueType(),
		},
	})
	if _, denied := errors.AsType[*serviceerror.PermissionDenied](err); denied {
		err = nil // an administrator may have added them
	}
	_, exist := errors.AsType[*serviceerror.AlreadyExists](err)
	t.searchable.Store(err == nil || exist)
	return t.searchable.Load()
}

// work polls a task queue and runs a role beside it, until the context ends.
func (t *Temporal) work(ctx context.Context, board *health.Board, role, queue string, register func(worker.Worker), run func()) {
	var w worker.Worker
	started := board.RetryUntilOK(ctx, role, "temporal", func(ctx context.Context) error {
		if role != health.Hub {
			if err := t.turns.Acquire(ctx, 1); err != nil {
				return err
			}
			defer t.turns.Release(1)
		}
		if err := t.ping(ctx); err != nil {
			return err
		}
		t.registered(ctx)
		w = worker.New(t.Client, queue, worker.Options{
			StickyScheduleToStartTimeout:     2 * time.Second,
			MaxHeartbeatThrottleInterval:     activities.HeartbeatInterval,
			MaxConcurrentActivityTaskPollers: 1,
			WorkerStopTimeout:                time.Second,
			DeadlockDetectionTimeout:         callTimeout,
		})
		register(w)
		return t.failed(w.Start())
	})
	if started {
		defer w.Stop()
		run()
	}
}

// demoted logs the SDK's chatter, which repeats what the board says, at the debug level.
type demoted struct{ slog.Handler }

func (d demoted) Enabled(ctx context.Context, _ slog.Level) bool {
	return d.Handler.Enabled(ctx, slog.LevelDebug)
}

func (d demoted) WithAttrs(attrs []slog.Attr) slog.Handler {
	return demoted{d.Handler.WithAttrs(attrs)}
}
