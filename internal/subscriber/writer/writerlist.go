package writer

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/semaphore"

	"github.com/tidings/tidings/internal/config"
)

// writersLedger names the checkpoint that lists a target's subscribers. It cannot collide with a
// subscriber's own, because subscribers' names have no slash.
const writersLedger = "/writers"

// WriterLists lets engines share the work on their targets' lists of writers. Every step reads its target's list, and
// one database may have a thousand subscribers. The zero value is ready for use.
type WriterLists struct {
	mu       sync.Mutex
	byTarget map[config.URL]*writerList
}

// writerList is what a process keeps of one target's list.
type writerList struct {
	// joining lets one engine at a time add itself. Of those that tried together, all but one would have to start again.
	joining *semaphore.Weighted

	mu      sync.Mutex
	encoded []byte
	decoded []writer
}

func (ls *WriterLists) of(target config.URL) *writerList {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byTarget == nil {
		ls.byTarget = map[config.URL]*writerList{}
	}
	if ls.byTarget[target] == nil {
		ls.byTarget[target] = &writerList{joining: semaphore.NewWeighted(1)}
	}
	return ls.byTarget[target]
}

// decode returns a list of the caller's own. The writers' maps are shared, and must not be changed.
func (l *writerList) decode(encoded []byte) ([]writer, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.encoded == nil || !bytes.Equal(encoded, l.encoded) {
		var all []writer
		if json.Unmarshal(encoded, &all) != nil {
			return nil, errDamaged
		}
		l.encoded = encoded
		l.decoded = all
	}
	return slices.Clone(l.decoded), nil
}

func (e *Engine) readWriters(ctx context.Context) (all []writer, stepNumber int64, err error) {
	checkpoint, err := e.target.Checkpoint(ctx, writersLedger)
	if err != nil || checkpoint.Step == 0 {
		return nil, 0, err
	}
	all, err = e.Writers.of(e.Def.Target).decode(checkpoint.State)
	return all, checkpoint.Step, err
}

func (e *Engine) saveWriters(ctx context.Context, stepNumber int64, all []writer) error {
	list, err := json.Marshal(all)
	if err != nil {
		return err
	}
	return e.compareAndSwap(ctx, writersLedger, stepNumber, list)
}
