package sqlite

import (
	"context"
	"database/sql"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Layout implements target.Alterer.
func (t *Target) Layout(ctx context.Context, table string) (layout target.Layout, err error) {
	err = t.WithConn(ctx, func(conn *sql.Conn) error {
		layout, _, err = t.dialect.layout(ctx, conn, table)
		return err
	})
	return layout, err
}

// handoverIndex starts the name of an empty index that hands a table over, since SQLite cannot comment on an existing table.
const handoverIndex = "tidings_made_"

func (d *dialect) layout(ctx context.Context, conn *sql.Conn, sqlName string) (target.Layout, *definition, error) {
	table, err := d.Table(ctx, conn, sqlName)
	if err != nil {
		return target.Layout{}, nil, err
	}
	text, err := readDefinition(ctx, conn, unquote(table.Name))
	if err != nil {
		return target.Layout{}, nil, err
	}
	layout := table.Layout()
	marked := slices.ContainsFunc(layout.Columns, func(c wire.Column) bool { return c.ID != "" })
	// Renaming a table puts its name in double quotes, so a copy that took the place of ours does not count.
	named := text.head == "CREATE TABLE "+table.Name+" ("
	index := quote(handoverIndex + text.name)
	handedOver := slices.ContainsFunc(text.dependents, func(statement string) bool {
		return strings.HasPrefix(statement, "CREATE INDEX "+index+" ")
	})
	layout.Made = handedOver || named && (marked || text.hasBareForm(layout.Key))
	if !layout.Made && len(layout.Columns) > 0 {
		layout.Handover = "CREATE INDEX " + index + " ON " + table.Name + " (0 + 0) WHERE 0"
	}
	return layout, text, nil
}

var bareColumn = regexp.MustCompile("^\n    (`(?:[^`]|``)+`) (?:BOOLEAN|INTEGER|REAL|BLOB|TEXT)( NOT NULL)?$")

// hasBareForm reports whether the text is, to the byte, what Create wrote before there were marks.
// Columns that were added since do not start a line.
func (d *definition) hasBareForm(key []string) bool {
	last := len(d.items) - 1
	if last < 1 || d.tail != ")" || d.items[last] != "\n    PRIMARY KEY "+sqltarget.QuoteAll(key, quote)+"\n" {
		return false
	}
	for i, item := range d.items[:last] {
		if i > 0 && !strings.HasPrefix(item, "\n") {
			continue
		}
		m := bareColumn.FindStringSubmatch(item)
		if m == nil || slices.Contains(key, unquote(m[1])) != (m[2] != "") {
			return false
		}
	}
	return true
}

// Judge implements target.Alterer. SQLite ignores lengths and scales, so only a change of kind matters.
func (*Target) Judge(table target.Layout, column, _ string, source wire.Column) target.Fit {
	return judge(sqltarget.ColumnOf(table, column), source)
}

func judge(column, source wire.Column) target.Fit {
	wanted := typeFor(source)
	have, want := column.Kind, limits(wire.Column{Type: wanted}).Kind
	isNumber := have == wire.BigInt || have == wire.Decimal
	switch {
	case have == wire.Decimal && wanted == wideDecimal && !strings.EqualFold(column.Type, wideDecimal):
		return target.Widens
	case have == want, have == source.Kind, have == wire.Decimal && want == wire.BigInt:
		return target.Fits
	case have == wire.Text && (want == wire.Decimal || source.Kind == wire.BigInt && sqltarget.Unsigned(source)):
		return target.Fits // tables that were made before there were marks hold these as text, and keep it in their keys
	case have == wire.BigInt && want == wire.Decimal, isNumber && source.Kind == wire.Text:
		return target.Widens
	}
	return target.Lossy
}
