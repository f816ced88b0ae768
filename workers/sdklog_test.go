package workers

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheSDKsOwnTroublesReachTheLog(t *testing.T) {
	var written strings.Builder
	logger := slog.New(sdkLog{slog.NewTextHandler(&written, nil)}).With("TaskQueue", "tidings-edu")
	logger.Info("Started Worker")
	logger.Error("Activity error.")
	assert.Empty(t, written.String())

	logger.Error("Workflow panic")
	logger.Warn("Failed to poll for task.")
	assert.Regexp(t, `ERROR msg="Workflow panic" TaskQueue=tidings-edu\n.*WARN msg="Failed to poll`, written.String())
}

func TestAWorkflowThatAnUpgradeEndsIsAWarningWithoutAStack(t *testing.T) {
	var written strings.Builder
	logger := slog.New(sdkLog{slog.NewTextHandler(&written, nil)})
	logger.Error("Workflow panic", "WorkflowID", "edu/batch/3", "Error", errors.New("[TMPRL1100] lookup failed"), "StackTrace", "frames")
	assert.Regexp(t, `WARN msg=.*upgrade.* WorkflowID=edu/batch/3 Error=".*lookup failed"\n$`, written.String())

	logger.Error("Workflow panic", "Error", errors.New("nil map"), "StackTrace", "frames")
	assert.Contains(t, written.String(), `ERROR msg="Workflow panic" Error="nil map" StackTrace=frames`)
}
