package postgres

import (
	"context"
	"fmt"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

var (
	_ source.RangeReader  = (*snapshot)(nil)
	_ source.AheadScanner = (*Source)(nil)
)

// ScansAhead implements source.AheadScanner. A position that is thrown away leaves only a token, which MarkNotified deletes.
func (s *Source) ScansAhead() {}

// ReadsRanges implements source.RangeReader. Only a primary key is sure to have the index that gives the order.
func (s *snapshot) ReadsRanges(e source.Entity) bool { return e.Query == "" && len(e.Key) == 0 }

// ReadRange implements source.RangeReader.
func (s *snapshot) ReadRange(
	ctx context.Context, e source.Entity, after wire.Key, limit int, yield func(row [][]byte, tooLarge bool) error,
) error {
	return s.readRows(ctx, e, rangeStatement(e, after, limit), yield)
}

// rangeStatement keeps ties, since a table and those that inherit from it may each have a row with one key.
func rangeStatement(e source.Entity, after wire.Key, limit int) statement {
	key := keyColumns(e)
	where, inputs := keysAfter(key, after)
	sql := fmt.Sprintf("SELECT %s FROM %s r WHERE %s ORDER BY %s FETCH FIRST %d ROWS WITH TIES",
		selection(e), tableName(e.Table), where, qualified("r", key), limit)
	return statement{description: "reading the records", sql: sql, inputs: inputs, results: e.Selected, bounded: e.Evolve}
}
