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

// logging is one row for the work table, in SQL expressions.
type logging struct{ When, Type, Key, Content, Watched string }

// events lists the rows that each kind of write logs.
type events map[string][]logging

// ownEvents logs the writes to an entity's table. A row with NULL in its key is no record.
func ownEvents(e source.Entity, t *table) (events, error) {
	key, err := t.pick("key", e.Schema.Key)
	if err != nil {
		return nil, err
	}
	kept, err := t.pick("content", e.Content)
	if err != nil {
		return nil, err
	}
	row := func(op source.Op, side, when string, sides ...string) logging {
		for _, c := range key {
			if c.Nullable {
				when = and(when, side+"."+quoted(c)+" IS NOT NULL")
			}
		}
		l := logging{When: when, Type: strconv.Itoa(op.Type(e.Code)), Key: cid(key, func(i int) string { return side + "." + quoted(key[i]) })}
		if len(kept) > 0 {
			l.Content = images(kept, func(i int) string { return e.Content[i] }, sides...)
		}
		return l
	}
	update := row(source.Update, "NEW", same(key), "OLD", "NEW")
	var critical []mysqldb.Column
	for _, name := range e.Critical {
		if c, ok := t.column(name); ok { // the hub compares those that come through a join
			critical = append(critical, c)
		}
	}
	if len(critical) > 0 {
		update.Type = fmt.Sprintf("IF(%s, %s, %d)", same(critical), update.Type, source.Critical.Type(e.Code))
	}
	moved := "NOT (" + same(key) + ")"
	return events{
		"INSERT": {row(source.Insert, "NEW", "", "NEW")},
		"DELETE": {row(source.Delete, "OLD", "", "OLD")},
		"UPDATE": {update, row(source.Delete, "OLD", moved, "OLD"), row(source.Insert, "NEW", moved, "NEW")},
	}, nil
}

func watchEvents(e source.Entity, w config.Watch, t *table) (events, error) {
	columns, err := t.watched(w)
	row := func(op source.Op, sides ...string) []logging {
		values := images(columns, func(i int) string { return strings.ToLower(columns[i].Name) }, sides...)
		return []logging{{Type: strconv.Itoa(op.Type(e.Code)), Content: values, Watched: mysqldb.Literal(w.Table)}}
	}
	return events{"INSERT": row(source.Insert, "NEW"), "DELETE": row(source.Delete, "OLD"), "UPDATE": row(source.Update, "OLD", "NEW")}, err
}

func and(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + " AND " + b
}

// same compares the old and new row exactly, whatever the collation and the time zone.
func same(columns []mysqldb.Column) string {
	return list(columns, " AND ", func(c mysqldb.Column) string {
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

// cid spells a key for the work table: one part as it is, and several as a JSON array.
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

// images spells content. MariaDB's JSON_OBJECT would take a JSON column's text for structure.
func images(columns []mysqldb.Column, name func(i int) string, sides ...string) string {
	var pieces []string
	text := "{"
	for _, side := range sides {
		text += `"` + strings.ToLower(side) + `":{`
		for i, c := range columns {
			member, _ := jsontext.AppendQuote(nil, name(i)) // the server's names are UTF-8
			pieces = append(pieces, mysqldb.Literal(text+string(member)+":"), "COALESCE(JSON_QUOTE("+asText(c.Column, side+"."+quoted(c))+"), 'null')")
			text = ","
		}
		text = strings.TrimSuffix(text, ",") + "},"
	}
	return "CONCAT(" + strings.Join(append(pieces, mysqldb.Literal(strings.TrimSuffix(text, ",")+"}")), ", ") + ")"
}
