package mysql

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tidings/tidings/internal/source"
)

// rowChange is an Insert, an Update or a Delete of one row.
type rowChange struct {
	op       source.Op
	old, new logRow // an insert's old row and a delete's new row are absent
}

// logRow is a row's image in the binlog.
type logRow struct {
	shape   *logShape
	values  []any   // as go-mysql gives them
	skipped []int   // the positions that the session's binlog_row_image left out
	before  *logRow // in an update's new row, the old one, which has the columns that were not written
	partial bool    // a JSON column may hold a list of edits in place of its document
}

func (r logRow) absent() bool { return r.values == nil }

func (r logRow) has(c *logColumn) bool {
	return !r.absent() && c != nil && c.position >= 0 && !slices.Contains(r.skipped, c.position)
}

// inherits reports whether an update left a column alone and out of its new row.
func (r logRow) inherits(c *logColumn) bool {
	if r.before == nil || c == nil || c.position < 0 {
		return false
	}
	if slices.Contains(r.skipped, c.position) {
		return !c.Generated
	}
	edits, isBytes := r.values[c.position].([]byte)
	return r.partial && c.base == "json" && isBytes && len(edits) == 0
}

func (r logRow) value(c *logColumn) (value any, known bool) {
	if r.inherits(c) {
		return r.before.value(c)
	}
	if !r.has(c) {
		return nil, false
	}
	return r.values[c.position], true
}

// text returns a column's wire text, or nil for NULL. The column must be one that a listener has named.
func (r logRow) text(name string) (text *string, known bool) {
	if r.absent() {
		return nil, false
	}
	c := r.shape.column(name)
	value, known := r.value(c)
	if value == nil {
		return nil, known
	}
	wireText, known := c.text(value)
	if !known {
		return nil, false
	}
	return &wireText, true
}

// differs reports whether an update changed one of the columns, whatever their collation.
func (c rowChange) differs(names []string) (differs, known bool) {
	if c.op != source.Update {
		return true, true
	}
	known = true
	for _, name := range names {
		column := c.old.shape.column(name)
		switch {
		case c.new.inherits(column):
		case !c.old.has(column) || !c.new.has(column):
			known = false
		case !sameValue(c.old.values[column.position], c.new.values[column.position]):
			return true, true
		}
	}
	return false, known
}

func sameValue(a, b any) bool {
	aBytes, aIsBytes := a.([]byte)
	bBytes, bIsBytes := b.([]byte)
	if aIsBytes && bIsBytes {
		return bytes.Equal(aBytes, bBytes)
	}
	return a == b
}

// rowChanges pairs an event's images. It is not ok if their columns cannot be told apart.
func (s *logShape) rowChanges(event *replication.RowsEvent) (changes []rowChange, ok bool) {
	if s == nil || s.columns == nil || int(event.ColumnCount) != len(s.types) {
		return nil, false
	}
	image := func(i int) logRow { return logRow{shape: s, values: event.Rows[i], skipped: event.SkippedColumns[i]} }
	for i := 0; i < len(event.Rows); i++ {
		var change rowChange
		switch {
		case event.ColumnBitmap2 != nil: // Type does not count MySQL's partial updates
			old := image(i)
			i++
			change = rowChange{old: old, new: image(i)}
			change.new.before = &old
			change.new.partial = event.Type() != replication.EnumRowsEventTypeUpdate
		case event.Type() == replication.EnumRowsEventTypeInsert:
			change.new = image(i)
		case event.Type() == replication.EnumRowsEventTypeDelete:
			change.old = image(i)
		default:
			return nil, false
		}
		if !s.dropHistory(&change.old) || !s.dropHistory(&change.new) {
			return nil, false
		}
		switch {
		case change.old.absent() && change.new.absent():
			continue
		case change.old.absent():
			change.op = source.Insert
		case change.new.absent():
			change.op = source.Delete
		default:
			change.op = source.Update
		}
		changes = append(changes, change)
	}
	return changes, true
}

// endsOfTime are the values that end the period of a current row. MariaDB 11.5 moved the last timestamp.
var endsOfTime = []string{"2038-01-19T03:14:07.999999Z", "2106-02-07T06:28:15.999999Z", "18446744073709551615"}

// dropHistory makes a row of a system-versioned table absent if its period has ended. MariaDB logs a delete as the update
// that ends it.
func (s *logShape) dropHistory(row *logRow) (ok bool) {
	if s.rowEnd == "" || row.absent() {
		return true
	}
	end, _ := row.text(s.rowEnd)
	if end == nil {
		return false
	}
	if !slices.Contains(endsOfTime, *end) {
		*row = logRow{}
	}
	return true
}

// column ignores case, as MySQL does. It returns nil if the table has no such column now.
func (s *logShape) column(name string) *logColumn { return s.columns[strings.ToLower(name)] }
