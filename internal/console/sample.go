package console

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

const (
	sampleKeys  = 100 // of an entity's table, since its query may leave some out
	sampleTries = 3   // at a position that the running hub has not yet left behind
)

// sampled is a row of an entity as the source has it now.
type sampled struct {
	Scope  wire.Scope
	Values []*string // by the schema's columns; nil is NULL
}

// readSource reads the first records of an entity that need not be applied yet, or the one with a key.
func (v *visit) readSource(e source.Entity, key wire.Key) (records []sampled, err error) {
	if key != nil && len(key) != len(e.Schema.Key) {
		return nil, fmt.Errorf("the key is %v; give a list with one value for each", e.Schema.Key)
	}
	read := func(_ source.Changes, snapshot source.Snapshot) (err error) {
		keys := []wire.Key{key}
		if key == nil {
			if keys, err = snapshot.Keys(v.ctx, e, nil, sampleKeys); len(keys) == 0 {
				return err
			}
		}
		for few := range slices.Chunk(keys, sampleRecords) {
			err = snapshot.Read(v.ctx, e, few, func(row [][]byte, tooLarge bool) error {
				if !tooLarge && len(records) < sampleRecords {
					records = append(records, sampledOf(e, row))
				}
				return nil
			})
			if err != nil || len(records) == sampleRecords {
				break
			}
		}
		return err
	}
	for try := 1; ; try++ { // a scan whose position is thrown away takes nothing from the hub
		head, err := v.now.Hub.Head(v.ctx)
		if err == nil {
			_, err = v.now.Source.Scan(v.ctx, v.now.Revision.Entities, head.Position, 1, read)
		}
		if try == sampleTries || !errors.Is(err, source.ErrRewound) {
			return records, err
		}
	}
}

func sampledOf(e source.Entity, row [][]byte) sampled {
	levels, values := make([]string, len(e.Scope)), make([]*string, len(e.Schema.Columns))
	for i, name := range e.Scope {
		levels[i] = string(row[wire.Schema{Columns: e.Selected}.Index(name)])
	}
	for i := range values {
		if row[i] != nil {
			values[i] = new(cut(string(row[i]), briefBytes))
		}
	}
	return sampled{wire.NewScope(levels...), values}
}
