package mysql

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// workRow is a row that a trigger inserts into the work table, as SQL expressions. When is the condition for inserting it.
type workRow struct{ When, Type, Key, Content, Watched string }

// rowsByStatement lists the rows that a trigger inserts, for each of INSERT, UPDATE and DELETE.
type rowsByStatement map[string][]workRow

// ownRows describes what the triggers on an entity's own table insert. A row with NULL in its key is not a record.
func ownRows(e source.Entity, t *table) (rowsByStatement, error) {
	key, err := t.pick("key", e.Schema.Key)
	if err != nil {
		return nil, err
	}
	kept, err := t.pick("content", e.Content)
	if err != nil {
		return nil, err
	}
	row := func(op source.Op, side, when string, sides ...string) workRow {
		for _, c := range key {
			if c.Nullable {
				when = and(when, side+"."+quoted(c)+" IS NOT NULL")
			}
		}
		keyExpression := cid(key, func(i int) string { return side + "." + quoted(key[i]) })
		l := workRow{When: when, Type: strconv.Itoa(op.Type(e.Code)), Key: keyExpression}
		if len(kept) > 0 {
			l.Content = contentJSON(kept, func(i int) string { return e.Content[i] }, sides...)
		}
		return l
	}
	update := row(source.Update, "NEW", unchanged(key), "OLD", "NEW")
	var critical []mysqldb.Column
	for _, name := range e.Critical {
		if c, ok := t.column(name); ok { // the hub itself compares critical columns that come from a join
			critical = append(critical, c)
		}
	}
	if len(critical) > 0 {
		update.Type = fmt.Sprintf("IF(%s, %s, %d)", unchanged(critical), update.Type, source.Critical.Type(e.Code))
	}
	moved := "NOT (" + unchanged(key) + ")"
	return rowsByStatement{
		"INSERT": {row(source.Insert, "NEW", "", "NEW")},
		"DELETE": {row(source.Delete, "OLD", "", "OLD")},
		"UPDATE": {update, row(source.Delete, "OLD", moved, "OLD"), row(source.Insert, "NEW", moved, "NEW")},
	}, nil
}

// watchRows describes what the triggers on a watched table insert.
func watchRows(e source.Entity, w config.Watch, t *table) (rowsByStatement, error) {
	columns, err := t.watched(w)
	if err != nil {
		return nil, err
	}
	row := func(op source.Op, sides ...string) []workRow {
		values := contentJSON(columns, func(i int) string { return strings.ToLower(columns[i].Name) }, sides...)
		return []workRow{{Type: strconv.Itoa(op.Type(e.Code)), Content: values, Watched: mysqldb.Literal(w.Table)}}
	}
	return rowsByStatement{
		"INSERT": row(source.Insert, "NEW"),
		"DELETE": row(source.Delete, "OLD"),
		"UPDATE": row(source.Update, "OLD", "NEW"),
	}, nil
}

func and(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + " AND " + b
}

// unchanged returns a condition that the columns are exactly equal in OLD and NEW, whatever the collation and the time zone.
func unchanged(columns []mysqldb.Column) string {
	return joinEach(columns, " AND ", func(c mysqldb.Column) string {
		form := "OLD.%[1]s <=> NEW.%[1]s"
		switch c.Kind {
		case wire.Text, wire.JSON, wire.Bytes:
			form = "CAST(OLD.%[1]s AS BINARY) <=> CAST(NEW.%[1]s AS BINARY)"
		case wire.Instant:
			return asText(c.Column, "OLD."+quoted(c)) + " <=> " + asText(c.Column, "NEW."+quoted(c))
		}
		return fmt.Sprintf(form, quoted(c))
	})
}

// cid returns an expression for the work table's cid column: a one-part key as it is, and a longer one as a JSON array.
func cid(key []mysqldb.Column, value func(i int) string) string {
	if len(key) == 1 {
		return asText(key[0].Column, value(0))
	}
	parts := make([]string, len(key))
	for i, c := range key {
		parts[i] = "JSON_QUOTE(" + asText(c.Column, value(i)) + ")"
	}
	return "CONCAT('[', " + strings.Join(parts, ", ',', ") + ", ']')"
}

// rowImage is a row before (OLD) or after (NEW) a change, and the name that qualifies its columns.
type rowImage struct{ side, row string }

// contentJSON is imagesJSON for the trigger's own row.
func contentJSON(columns []mysqldb.Column, name func(i int) string, sides ...string) string {
	images := make([]rowImage, len(sides))
	for i, side := range sides {
		images[i] = rowImage{side: side, row: side}
	}
	return imagesJSON(columns, name, images...)
}

// imagesJSON returns an expression for the work table's content column: a JSON object with the columns of each image.
// It is built with CONCAT, since MariaDB's JSON_OBJECT would embed a JSON column instead of quoting its text.
func imagesJSON(columns []mysqldb.Column, name func(i int) string, images ...rowImage) string {
	var pieces []string
	text := "{"
	for _, image := range images {
		text += `"` + strings.ToLower(image.side) + `":{`
		for i, c := range columns {
			member, _ := jsontext.AppendQuote(nil, name(i)) // the server's names are UTF-8
			value := "COALESCE(JSON_QUOTE(" + asText(c.Column, image.row+"."+quoted(c)) + "), 'null')"
			pieces = append(pieces, mysqldb.Literal(text+string(member)+":"), value)
			text = ","
		}
		text = strings.TrimSuffix(text, ",") + "},"
	}
	return "CONCAT(" + strings.Join(append(pieces, mysqldb.Literal(strings.TrimSuffix(text, ",")+"}")), ", ") + ")"
}
