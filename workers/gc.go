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
	targetHeap = 200 << 20
	gcPercent  = 400 // binds only while the heap is small
)

// tuneGC lets garbage fill the memory that a batch's peak needs anyway. That avoids most collections and
// leaves the peak as it is. An operator's GOGC or GOMEMLIMIT wins.
var tuneGC = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(gcPercent)
		adjustGC(struct{}{})
	}
})

// adjustGC sets the soft memory limit from the live heap, and runs again some time after the next collection.
// A limit that is out of date costs a collection, whereas a percentage that is out of date would multiply a batch's peak.
func adjustGC(struct{}) {
	debug.SetMemoryLimit(memoryLimit())
	runtime.AddCleanup(new(*byte), adjustGC, struct{}{})
}

// memoryLimit lets the heap grow to targetHeap or by half, whichever is more.
func memoryLimit() int64 {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	live := samples[0].Value.Uint64()
	overhead := samples[1].Value.Uint64() // stacks and the runtime's own memory, which the limit counts too
	for _, heap := range samples[2:] {
		overhead -= heap.Value.Uint64()
	}
	return int64(max(targetHeap, live+live/2) + overhead)
}
