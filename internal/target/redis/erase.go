package redis

import (
	"context"

	"github.com/tidings/tidings/internal/target"
)

var _ target.FieldEraser = (*Target)(nil)

const erasePage = 1000

// EraseFields walks the whole database, a page at a time, so that the server keeps answering others.
func (t *Target) EraseFields(ctx context.Context, table target.Table, fields []string) error {
	if len(fields) == 0 {
		return nil
	}
	keys := t.client.ScanType(ctx, 0, globEscaper.Replace(table.Name)+":*", erasePage, "hash").Iterator()
	pipe := t.client.Pipeline()
	for key := range keys.Vals(ctx) {
		if isRowOf(table, key) {
			pipe.HDel(ctx, key, fields...)
		}
		if pipe.Len() < erasePage {
			continue
		}
		if err := unlessWrongType(pipe.Exec(ctx)); err != nil {
			return t.wrapErr(err)
		}
	}
	if err := keys.Err(); err != nil {
		return t.wrapErr(err)
	}
	return t.wrapErr(unlessWrongType(pipe.Exec(ctx)))
}

// isRowOf is false for a name with other parts, which belongs to another table: user:archive:7 is no row of user.
func isRowOf(table target.Table, name string) bool {
	return len(table.Key) == 0 || len(parseKey(table.Name, name)) == len(table.Key)
}
