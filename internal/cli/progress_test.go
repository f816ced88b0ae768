package cli

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestProgressIsShownUntilItIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shown []time.Duration
		stop := showPeriodically(t.Context(), func(_ context.Context, passed time.Duration) { shown = append(shown, passed) })
		time.Sleep(progressInterval * 5 / 2)
		stop()
		time.Sleep(time.Minute)
		assert.Equal(t, []time.Duration{progressInterval, 2 * progressInterval}, shown)
	})
}
