package console

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

const (
	sampleKeys = 100 // keys read from an entity's table; more than are shown, since its query may leave some out
)

// sampleRecord is a row of an entity as the source has it now.
type sampleRecord struct {
	Scope  wire.Scope
	Values []*string // by the schema's columns; nil is NULL

	whole []wire.Value // Values, not cut short
}

// readSource reads an entity's first records from the source, or the one with a key. The entity need not be applied yet.
func (req *request) readSource(e source.Entity, key wire.Key) (records []sampleRecord, err error) {
	if key != nil && len(key) != len(e.Schema.Key) {
		return nil, fmt.Errorf("the key is %v; give a list with one value for each", e.Schema.Key)
	}
	err = req.current.Source.Inspect(req.ctx, func(tables source.Snapshot) (err error) {
		records, err = readSample(req.ctx, tables, e, key)
		return err
	})
	return records, err
}

// readSample returns up to sampleRecords records, or only the one with the key if that is not nil.
func readSample(ctx context.Context, tables source.Snapshot, e source.Entity, key wire.Key) (records []sampleRecord, err error) {
	keys := []wire.Key{key}
	if key == nil {
		keys, err = tables.Keys(ctx, e, nil, sampleKeys)
		if err != nil {
			return nil, err
		}
	}
	for chunk := range slices.Chunk(keys, sampleRecords) {
		err = tables.Read(ctx, e, chunk, func(row [][]byte, tooLarge bool) error {
			if !tooLarge && len(records) < sampleRecords {
				records = append(records, newSampleRecord(e, row))
			}
			return nil
		})
		if err != nil || len(records) == sampleRecords {
			break
		}
	}
	return records, err
}

func newSampleRecord(e source.Entity, row [][]byte) sampleRecord {
	levels := make([]string, len(e.Scope))
	for i, name := range e.Scope {
		levels[i] = e.ScopeLevel(i, row[wire.Schema{Columns: e.Selected}.Index(name)])
	}
	values := make([]*string, len(e.Schema.Columns))
	whole := make([]wire.Value, len(values))
	for i := range values {
		whole[i] = wire.Value{Text: string(row[i]), Valid: row[i] != nil}
		if row[i] != nil {
			values[i] = new(truncate(string(row[i]), briefBytes))
		}
	}
	return sampleRecord{Scope: wire.NewScope(levels...), Values: values, whole: whole}
}
