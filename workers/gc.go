package workers

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// A busy process has about half of targetHeap in live data at the peak of a batch, and far less between batches.
const (
	targetHeap   = 170 << 20
	maxGCPercent = 400
	minGCPercent = 50
)

// tuneGC lets garbage fill the memory that a batch's peak needs anyway. That avoids most collections and
// leaves the peak as it is. An operator's GOGC wins.
var tuneGC = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		adjustGC(struct{}{})
	}
})

// adjustGC sets GOGC from the live heap, and runs again after the next collection.
func adjustGC(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), adjustGC, struct{}{})
}

// gcPercent says by how much a heap may grow before it is collected.
func gcPercent(live uint64) int {
	return int(min(max(100*targetHeap/float64(live)-100, minGCPercent), maxGCPercent))
}
