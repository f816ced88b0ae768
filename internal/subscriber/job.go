package subscriber

import (
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Task is what a step does.
type Task string

// The tasks.
const (
	Deliver Task = "deliver" // apply what follows the cursor
	Sweep   Task = "sweep"   // remove what the latest load did not mention
	Retry   Task = "retry"   // try parked records again

	CatchUp Task = "catch-up" // apply what follows the cursor of entities that were set aside
)

// Job names a step. It is a workflow's input, so it holds no cursor, key or row.
type Job struct {
	Subscriber string `json:"subscriber"`
	Step       int64  `json:"step"` // counts the target's steps; it is not a batch number
	Task       Task   `json:"task"`
	After      int64  `json:"after_batch"`
	Last       int64  `json:"last_batch"`
	Loading    bool   `json:"loading,omitempty"`
	Large      bool   `json:"large,omitempty"` // it has many records
	Long       bool   `json:"long,omitempty"`  // it may take any time, or must not be cut short
}

// manyRecords is the number of records from which a step counts as large.
const manyRecords = 2000

func newJob(e *writer.Engine, task Task, state writer.State, delivery wire.Delivery) Job {
	records := 0
	for _, m := range delivery.Messages {
		records += len(m.Entries)
	}
	if task == Retry {
		records = state.Parked
	}
	large := records >= manyRecords
	// What a webhook or a search index has taken cannot be rolled back, so a slow step must not be cut short and made again.
	long := large && task == Retry || task == Sweep || task == CatchUp || !e.Atomic()
	return Job{
		Subscriber: e.Def.Name,
		Step:       state.Step,
		Task:       task,
		After:      state.Batch,
		Last:       delivery.Batch,
		Loading:    state.Loading,
		Large:      large,
		Long:       long,
	}
}
