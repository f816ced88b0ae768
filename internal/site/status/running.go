package status

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
)

// ErrNotRunning says that no process would take a workflow.
var ErrNotRunning = errors.New("start one with: tidings run")

// NeedRunning fails unless some process runs a role.
func NeedRunning(ctx context.Context, s *site.Site, role string) error {
	reports, err := health.Reports(ctx, s.Store)
	if err != nil {
		return err
	}
	if !evidenceOf(reports, role).Running {
		return fmt.Errorf("no process runs %s; %w", describeRole(role), ErrNotRunning)
	}
	return nil
}

func describeRole(role string) string {
	if role == health.Hub {
		return "the hub"
	}
	return "subscriber " + role
}
