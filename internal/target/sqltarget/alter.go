package sqltarget

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Edit is a checked target.ColumnChange. Relax is set only for a column that is NOT NULL, and To.ID only for a mark to be written.
type Edit struct {
	target.ColumnChange
	Old wire.Column // zero for a column to be added
}

// Adds reports whether the column is new.
func (e Edit) Adds() bool { return e.From == "" }

// Renames reports whether an existing column gets another name.
func (e Edit) Renames() bool { return !e.Adds() && !e.Drop && e.To.Name != e.From }

// Edits checks an alteration against its table.
func Edits(a target.Alteration) ([]Edit, error) {
	var edits []Edit
	for _, change := range a.Columns {
		e := Edit{ColumnChange: change, Old: ColumnOf(a.From, change.From)}
		switch {
		case e.Adds():
			e.ColumnChange = target.ColumnChange{To: change.To}
			e.To.ID = change.To.Identity()
		case e.Old.Name == "":
			return nil, Refused(a, fmt.Errorf("it has no column %q that can be written", e.From))
		case slices.ContainsFunc(edits, func(other Edit) bool { return other.From == e.From }):
			return nil, Refused(a, fmt.Errorf("column %q has two changes", e.From))
		case e.Drop:
			e.ColumnChange = target.ColumnChange{From: change.From, Drop: true}
		default:
			e.To.Name = cmp.Or(e.To.Name, e.From)
			e.Relax = (e.Relax || e.Empty) && !e.Old.Nullable
		}
		if !a.From.Made || e.To.ID == e.Old.ID {
			e.To.ID = ""
		}
		staysInKey := slices.Contains(a.Key, e.To.Name) || a.Key == nil && slices.Contains(a.From.Key, e.From)
		if staysInKey && (e.Drop || e.Relax || e.Empty) {
			return nil, Refused(a, fmt.Errorf("column %q is in its primary key; give it another key first", e.From))
		}
		edits = append(edits, e)
	}
	return edits, nil
}

// ColumnOf returns a table's column, or the zero one.
func ColumnOf(table target.Layout, name string) wire.Column {
	if i := (wire.Schema{Columns: table.Columns}).Index(name); i >= 0 {
		return table.Columns[i]
	}
	return wire.Column{}
}

// Refused returns the error of an alteration that cannot be made.
func Refused(a target.Alteration, cause error) error {
	return target.RefusedError(fmt.Sprintf("table %s cannot be altered: %v", a.From.Name, cause))
}

// CheckAlterable returns an error unless an alteration may run unattended on the table as it is now.
func CheckAlterable(engine target.Alterer, a target.Alteration, now target.Layout) error {
	if now.Made != a.From.Made || !slices.Equal(now.Columns, a.From.Columns) || !slices.Equal(now.Key, a.From.Key) {
		return target.ErrAltered
	}
	if !now.Made {
		return Refused(a, fmt.Errorf("tidings did not make it; alter it yourself, or hand it over with: %s", now.Handover))
	}
	for _, c := range a.Columns {
		if c.From != "" && c.Retype && !c.Empty && engine.Judge(now, c.From, a.Engine, c.To) == target.Lossy {
			return Refused(a, fmt.Errorf("the new type of column %q could lose values; change it yourself", c.From))
		}
	}
	return nil
}

// Renames returns statements that rename the columns one at a time. Where names swap or form a chain, it goes by way of spare names.
func Renames(table string, edits []Edit, quote func(string) string) []string {
	rename := func(from, to string) string {
		return "ALTER TABLE " + table + " RENAME COLUMN " + quote(from) + " TO " + quote(to)
	}
	var first, second []string
	for i, e := range edits {
		if !e.Renames() {
			continue
		}
		if !slices.ContainsFunc(edits, func(other Edit) bool { return other.Renames() && strings.EqualFold(other.From, e.To.Name) }) {
			first = append(first, rename(e.From, e.To.Name))
			continue
		}
		spare := fmt.Sprintf("tidings_renamed_%d", i)
		first = append(first, rename(e.From, spare))
		second = append(second, rename(spare, e.To.Name))
	}
	return append(first, second...)
}

// EmptyColumn returns the statement that sets a column to NULL in every row.
func EmptyColumn(table, quotedColumn string) string {
	return fmt.Sprintf("UPDATE %s SET %s = NULL WHERE %[2]s IS NOT NULL", table, quotedColumn)
}

// QuoteAll returns a list of columns in parentheses.
func QuoteAll(names []string, quote func(string) string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = quote(name)
	}
	return "(" + strings.Join(quoted, ", ") + ")"
}
