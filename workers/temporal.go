package workers

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"google.golang.org/grpc"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/store"
)

const callTimeout = 5 * time.Second

func hubQueue(hub string) string { return "tidings-" + hub }

// applyQueue is shared by all of a site's subscribers. A process that runs only one has a queue for that one,
// so that it is handed no step of another.
func applyQueue(s store.Site, only string) string {
	if only == "" {
		return applyQueuePrefix + s.UID
	}
	return applyQueuePrefix + only + "-" + s.UID
}

const applyQueuePrefix = "tidings-apply-"

// verifyQueue is polled by every process that runs any of a site's subscribers.
func verifyQueue(s store.Site) string { return "tidings-verify-" + s.UID }

// NameBuild puts the program's version into workflow histories. Otherwise the first worker to start
// hashes the whole executable for a name.
func NameBuild(version string) { worker.SetBinaryChecksum("tidings " + version) }

// Temporal is one namespace of a Temporal server.
type Temporal struct {
	client.Client
	settings config.Temporal

	registration *registration
}

// NewTemporal does not connect yet.
func NewTemporal(file *config.File) (*Temporal, error) {
	t := &Temporal{settings: file.Temporal, registration: new(registration)}
	options := client.Options{
		HostPort:  t.settings.Address,
		Namespace: t.settings.Namespace,
		Logger:    log.NewStructuredLogger(slog.New(sdkLog{slog.Default().Handler()})),
		ConnectionOptions: client.ConnectionOptions{
			TLS:         t.settings.TLS.Client(),
			DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(escapeResourceID, tolerateSlowHeartbeat)},
		},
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
	return health.Temporal.Failed(fmt.Errorf("temporal %s: %w", t.settings.Address, err))
}

func (t *Temporal) ping(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	_, err := t.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: t.settings.Namespace})
	return t.failed(err)
}

// Check tries the server and the namespace.
func (t *Temporal) Check(ctx context.Context) admin.CheckResult {
	remedy := "check that the server runs there and has the namespace " + t.settings.Namespace
	return admin.NewCheckResult("temporal "+t.settings.Address, t.ping(ctx), remedy)
}

// start begins a workflow, or finds it running. Its first task is handed straight to this process's worker.
func (t *Temporal) start(
	ctx context.Context, options client.StartWorkflowOptions, l labels, workflow string, input ...any,
) (client.WorkflowRun, error) {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	options.EnableEagerStart = true
	options.WorkflowTaskTimeout = callTimeout
	var run client.WorkflowRun
	_, err := t.withAttributes(ctx, l, func(attributes temporal.SearchAttributes) (err error) {
		options.TypedSearchAttributes = attributes
		run, err = t.ExecuteWorkflow(ctx, options, workflow, input...)
		return err
	})
	return run, t.failed(err)
}

var workerOptions = worker.Options{
	// A workflow whose history does not fit this program, as after an upgrade, fails instead of hanging.
	// The store and the targets know what is done, so the work is then started afresh.
	WorkflowPanicPolicy: worker.FailWorkflow,

	StickyScheduleToStartTimeout:     2 * time.Second,
	MaxHeartbeatThrottleInterval:     activities.HeartbeatInterval,
	MaxConcurrentActivityTaskPollers: 1,
	WorkerStopTimeout:                time.Second,
	DeadlockDetectionTimeout:         callTimeout,
}

// work polls a task queue and runs a role beside it, until the context ends.
func (t *Temporal) work(ctx context.Context, board *health.Board, role, queue string, register func(worker.Worker), run func()) {
	var w worker.Worker
	started := board.RetryUntilOK(ctx, role, "temporal", func(ctx context.Context) error {
		if err := t.ping(ctx); err != nil {
			return err
		}
		t.ensureAttributes(ctx) // before the first workflow needs them
		w = worker.New(t.Client, queue, workerOptions)
		register(w)
		return t.failed(w.Start())
	})
	if started {
		defer w.Stop()
		run()
	}
}
