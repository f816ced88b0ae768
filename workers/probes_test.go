package workers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/monitoring/health"
)

func TestAnOutdatedCheckIsRepeatedSooner(t *testing.T) {
	last := health.Inspection{Revision: 3, Catalog: "a", Seconds: 2}
	assert.Equal(t, 10*time.Minute, inspectionPause(last, health.Inspection{Revision: 3, Catalog: "a"}))
	assert.Equal(t, 20*time.Second, inspectionPause(last, health.Inspection{Revision: 3, Catalog: "b"}))
	assert.Zero(t, inspectionPause(last, health.Inspection{Revision: 4, Catalog: "a"}))
}
