package workers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/monitoring/health"
)

func TestAnOutdatedCheckIsRepeatedSooner(t *testing.T) {
	last := health.Inspection{Revision: 3, Catalog: "a"}
	const cost = 2 * time.Second
	assert.Equal(t, 10*time.Minute, inspectionPause(last, health.Inspection{Revision: 3, Catalog: "a"}, cost))
	assert.Equal(t, 20*time.Second, inspectionPause(last, health.Inspection{Revision: 3, Catalog: "b"}, cost))
	assert.Zero(t, inspectionPause(last, health.Inspection{Revision: 4, Catalog: "a"}, cost))
}
