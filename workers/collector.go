package workers

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// A busy process holds about half of roomyHeap at the height of a batch, and far less between two.
const (
	roomyHeap      = 170 << 20
	maxGCPercent   = 400
	usualGCPercent = 100
)

// paceCollector lets garbage use the room that a batch's height needs anyway, which spares most
// collections and leaves the peak as it is. An operator's GOGC wins.
var paceCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		repace(struct{}{})
	}
})

// repace runs again after the next collection.
func repace(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), repace, struct{}{})
}

// gcPercent says by how much a heap may grow before it is collected.
func gcPercent(live uint64) int {
	return int(min(max(100*roomyHeap/float64(live)-100, usualGCPercent), maxGCPercent))
}
