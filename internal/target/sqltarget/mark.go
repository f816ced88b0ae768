package sqltarget

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/tidings/tidings/internal/target"
)

// MadeMark is in the comment of a table that tidings may alter. Marks live in the table's own definition, so they
// change with it, travel in its dumps, and are gone when it is replaced.
const MadeMark = "Made by tidings"

const markPrefix = "tidings-column:"

var columnMark = regexp.MustCompile(markPrefix + `([\w.~%+-]+)`)

// ColumnMark returns the mark of a column with an identity. It needs no escaping in a string or a comment of SQL.
func ColumnMark(identity string) string { return markPrefix + url.QueryEscape(identity) }

// MarkedIdentity returns the identity in a column's comment, or "".
func MarkedIdentity(comment string) string {
	m := columnMark.FindStringSubmatch(comment)
	if m == nil {
		return ""
	}
	identity, _ := url.QueryUnescape(m[1])
	return identity
}

// WithMark returns a column's comment with the mark of an identity. It keeps what the table's owner wrote there.
func WithMark(comment, identity string) string {
	return strings.TrimSpace(strings.TrimSpace(columnMark.ReplaceAllString(comment, "")) + " " + ColumnMark(identity))
}

// Layout returns the table with its columns' marks.
func (t *Table) Layout() target.Layout {
	layout := target.Layout{Table: t.Description()}
	for i, c := range t.Columns {
		layout.Columns[i].ID = c.Mark
	}
	return layout
}
