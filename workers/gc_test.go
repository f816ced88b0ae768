package workers

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheMemoryLimitLeavesRoomAboveTheLiveHeap(t *testing.T) {
	assert.Greater(t, memoryLimit(), int64(targetHeap))

	held := make([]byte, 2*targetHeap)
	runtime.GC()
	limit := memoryLimit()
	runtime.KeepAlive(held)
	assert.Greater(t, limit, int64(3*targetHeap))

	runtime.GC()
	assert.Less(t, memoryLimit(), limit)
}
