package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// tap is what one entity needs of one table's changes. Its exported members spell the pieces of SQL
// that the templates ask for, some of them for a given row.
type tap struct {
	entity  source.Entity
	table   table
	watched string // empty for the entity's own table

	// identity is the key, or the columns that a watch needs.
	identity, critical, content []wire.Column

	// Acknowledged lists the table's rversion columns as literals.
	Acknowledged string
}

// ownTaps returns the tap on the entity's own table, unless the key is computed. It also checks
// that the table has what the trigger must read.
func ownTaps(e source.Entity, t table) ([]tap, error) {
	if e.Computed {
		return nil, nil
	}
	result := tap{entity: e, table: t}
	var missing string
	if result.identity, missing = pick(t.columns, e.Schema.Key); missing != "" {
		return nil, source.Broken(`key column %q is not in table %s, where the trigger reads it; name the table that holds the key, and watch the others`, missing, e.Table)
	}
	for i, c := range keyColumns(e) {
		if own := result.identity[i]; e.Query != "" && own.Kind != c.Kind && (own.Kind != wire.Int || c.Kind != wire.BigInt) {
			return nil, source.Broken("key column %q is %s in the query and %s in table %s; select it unchanged", c.Name, c.Type, own.Type, e.Table)
		}
	}
	if result.content, missing = pick(t.columns, e.Content); missing != "" {
		return nil, source.Broken(`"content" names column %q, which is not in table %s; only that table's old values can be kept`, missing, e.Table)
	}
	if found, _ := pick(t.columns, []string{e.RVersion}); e.RVersion != "" &&
		(len(found) == 0 || found[0].Type != "bigint" && found[0].Type != "integer" || slices.Contains(e.Schema.Key, e.RVersion)) {
		return nil, source.Broken(`"rversion" must name a bigint column of table %s outside the key; add one`, e.Table)
	}
	// The hub finds changes to the critical columns of other tables by comparing records.
	result.critical, _ = pick(t.columns, e.Critical)
	return []tap{result}, nil
}

func watchTap(e source.Entity, w config.Watch, t table) (tap, error) {
	columns, err := watchedColumns(w, t.columns)
	return tap{entity: e, table: t, watched: w.Table, identity: columns}, err
}

func (t tap) columns() []wire.Column { return slices.Concat(t.identity, t.critical, t.content) }

// Columns lists all that the trigger reads.
func (t tap) Columns(row string) string { return qualified(row, t.columns()) }

// Type is a change's type.
func (t tap) Type(op source.Op) int { return op.Type(t.entity.Code) }

// Entity is the entity's name.
func (t tap) Entity() string { return literal(t.entity.Name) }

// Subject is the values of a change's entity and watched.
func (t tap) Subject() string {
	if t.watched == "" {
		return t.Entity() + ", NULL"
	}
	return t.Entity() + ", " + literal(t.watched)
}

// Named is false of a row with NULL in its key, which is no record.
func (t tap) Named(row string) string {
	if t.watched != "" {
		return "true"
	}
	return notNull(row, t.identity)
}

// CID is a change's cid.
func (t tap) CID(row string) string {
	if t.watched != "" {
		return jsonOf(row, t.identity) + "::text"
	}
	return cidOf(row, t.identity)
}

// Critical is text that differs when a critical column does, even one whose type has no equality.
func (t tap) Critical(row string) string {
	if len(t.critical) == 0 {
		return ""
	}
	return "ROW(" + qualified(row, t.critical) + ")::text"
}

// Content is one side of a change's content.
func (t tap) Content(row string) string {
	if len(t.content) == 0 {
		return ""
	}
	return jsonOf(row, t.content)
}

// cidOf uses concat, which gives the very text that a client gets. A cast to text differs for some
// types, and may run a function of the user's.
func cidOf(row string, key []wire.Column) string {
	parts := joined(key, ", ", func(_ int, c wire.Column) string { return "concat(" + row + "." + identifier(c.Name) + `) COLLATE "C"` })
	if len(key) == 1 {
		return "(" + parts + ")"
	}
	return "to_json(ARRAY[" + parts + "])::text"
}

func jsonOf(row string, columns []wire.Column) string {
	return "json_object(ARRAY[" + joined(columns, ", ", func(_ int, c wire.Column) string {
		return fmt.Sprintf(`%s, CASE num_nulls(%s.%s) WHEN 0 THEN concat(%[2]s.%[3]s) COLLATE "C" END`, literal(c.Name), row, identifier(c.Name))
	}) + "]::text[])"
}

// pinned returns the clauses that make the columns' text independent of the writer's session. Each
// costs the writer a little, so only those that matter are there.
func (t tap) pinned() string {
	var clauses strings.Builder
	computes := len(t.virtual()) > 0 // then the constants of an expression must be read as they were printed
	if computes {
		clauses.WriteString(" SET standard_conforming_strings = on SET array_nulls = on SET transform_null_equals = off")
	}
	for _, setting := range []struct {
		clause string
		kinds  []wire.Kind
	}{
		{"TimeZone = 'UTC'", []wire.Kind{wire.Instant}},
		{"DateStyle = 'ISO, YMD'", []wire.Kind{wire.Date, wire.Timestamp, wire.Instant}},
		{"bytea_output = 'hex'", []wire.Kind{wire.Bytes}},
		{"extra_float_digits = 3", []wire.Kind{wire.Float}},
		{"IntervalStyle = 'postgres'", nil},
		{"lc_monetary = 'C'", nil},
	} {
		if computes || slices.ContainsFunc(t.columns(), func(c wire.Column) bool {
			return c.Kind == wire.Other || c.Kind == wire.Array || slices.Contains(setting.kinds, c.Kind)
		}) {
			clauses.WriteString(" SET " + setting.clause)
		}
	}
	return clauses.String()
}
