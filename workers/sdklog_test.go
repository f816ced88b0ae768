package workers

import (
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
