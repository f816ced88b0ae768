package postgres

import (
	"testing"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source/sourcetest"
)

func TestLogConformance(t *testing.T) {
	t.Parallel()
	fromLog := engine
	fromLog.Capture = config.CaptureLog
	sourcetest.Run(t, fromLog)
	sourcetest.RunStamps(t, fromLog)
}
