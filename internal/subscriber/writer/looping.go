package writer

import (
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/tidings/tidings/internal/target"
)

// RecordName identifies a record within a subscriber. Its Key is from wire.Key.String.
type RecordName struct{ Entity, Key string }

// loopingRecords has the version of each record that goes round a loop.
type loopingRecords struct {
	mu       sync.Mutex
	versions map[RecordName]int64
}

const loopReason = "it changes whenever it is written here, so it goes round a loop of hubs and subscribers; " +
	`give each side rows of its own, by scope or by "where", or exclude the column that every write changes`

// ParkLooping makes this process park one version of each record, which ends its loop.
func (e *Engine) ParkLooping(versions map[RecordName]int64) {
	e.looping.mu.Lock()
	defer e.looping.mu.Unlock()
	maps.Copy(e.looping.versions, versions)
}

func (l *loopingRecords) refuse(list []*record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, rec := range list {
		version, loops := l.versions[RecordName{Entity: rec.entity, Key: rec.keyText}]
		if loops && version == rec.incoming.version && len(rec.rows) > 0 {
			rec.refusal = &Refusal{Table: rec.rows[0].table.Name, Reason: loopReason}
			rec.rows = nil
		}
	}
}

// changeTables has, by URL scheme, a table that every hub's source has.
var changeTables = map[string]string{"postgres": "tidings.change", "mysql": "tidings_change"}

// MayLoop reports whether the target may be a hub's source, which every loop needs. If in doubt it reports true.
func (e *Engine) MayLoop(ctx context.Context) bool {
	table, canBeSource := changeTables[e.Def.Target.Scheme()]
	if !canBeSource {
		return false
	}
	_, err := e.target.Describe(ctx, table)
	return !errors.Is(err, target.ErrNoTable)
}
