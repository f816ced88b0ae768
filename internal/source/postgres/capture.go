package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// tableCapture describes what a trigger records of one table's changes for one entity. Its exported members return pieces of
// SQL for the templates in schema/postgres. Their argument, row, is a row's name in SQL, such as NEW.
type tableCapture struct {
	entity  source.Entity
	table   table
	watched string // empty for the entity's own table

	// identity is the key, or the columns that a watch needs.
	identity, critical, content []wire.Column

	// Acknowledged lists the table's rversion columns as literals.
	Acknowledged string
}

// ownCaptures returns the capture of the entity's own table, or none if the key is computed. It also checks that the
// table has the columns that the trigger must read.
func ownCaptures(e source.Entity, t table) ([]tableCapture, error) {
	if e.Computed {
		return nil, nil
	}
	result := tableCapture{entity: e, table: t}
	var missing string
	result.identity, missing = pick(t.columns, e.Schema.Key)
	if missing != "" {
		return nil, source.Broken(`key column %q is not in table %s, where the trigger reads it; `+
			`name the table that holds the key, and watch the others`, missing, e.Table)
	}
	for i, c := range keyColumns(e) {
		if own := result.identity[i]; e.Query != "" && own.Kind != c.Kind && (own.Kind != wire.Int || c.Kind != wire.BigInt) {
			return nil, source.Broken("key column %q is %s in the query and %s in table %s; select it unchanged",
				c.Name, c.Type, own.Type, e.Table)
		}
	}
	result.content, missing = pick(t.columns, e.Content)
	if missing != "" {
		return nil, source.Broken(`"content" names column %q, which is not in table %s; only that table's old values can be kept`,
			missing, e.Table)
	}
	if e.RVersion != "" {
		found, _ := pick(t.columns, []string{e.RVersion})
		isInteger := len(found) > 0 && (found[0].Type == "bigint" || found[0].Type == "integer")
		if !isInteger || slices.Contains(e.Schema.Key, e.RVersion) {
			return nil, source.Broken(`"rversion" must name a bigint column of table %s outside the key; add one`, e.Table)
		}
	}
	// The hub finds changes to the critical columns of other tables by comparing records.
	result.critical, _ = pick(t.columns, e.Critical)
	return []tableCapture{result}, nil
}

func watchCapture(e source.Entity, w config.Watch, t table) (tableCapture, error) {
	columns, err := watchedColumns(w, t.columns)
	return tableCapture{entity: e, table: t, watched: w.Table, identity: columns}, err
}

func (t tableCapture) columns() []wire.Column {
	return slices.Concat(t.identity, t.critical, t.content)
}

// Columns lists all that the trigger reads.
func (t tableCapture) Columns(row string) string { return qualified(row, t.columns()) }

// Type is a change's type.
func (t tableCapture) Type(op source.Op) int { return op.Type(t.entity.Code) }

// Entity is the entity's name.
func (t tableCapture) Entity() string { return pgdb.Literal(t.entity.Name) }

// Subject returns the values for the work table's columns entity and watched.
func (t tableCapture) Subject() string {
	if t.watched == "" {
		return t.Entity() + ", NULL"
	}
	return t.Entity() + ", " + pgdb.Literal(t.watched)
}

// Named returns a condition that is false for a row with NULL in its key, since such a row is not a record.
func (t tableCapture) Named(row string) string {
	if t.watched != "" {
		return "true"
	}
	return notNull(row, t.identity)
}

// CID returns the value for the work table's cid column: the key, or the values that a watch needs.
func (t tableCapture) CID(row string) string {
	if t.watched != "" {
		return jsonOf(row, t.identity) + "::text"
	}
	return cidOf(row, t.identity)
}

// Critical returns a text expression that changes when a critical column does, even one whose type has no equality.
func (t tableCapture) Critical(row string) string {
	if len(t.critical) == 0 {
		return ""
	}
	return "ROW(" + qualified(row, t.critical) + ")::text"
}

// Content returns the content columns of the old or the new row, as a JSON object.
func (t tableCapture) Content(row string) string {
	if len(t.content) == 0 {
		return ""
	}
	return jsonOf(row, t.content)
}

// cidOf returns an expression for a key's text. It uses concat, which gives exactly the text that a client gets. A cast to
// text differs for some types, and may run a user-defined function.
func cidOf(row string, key []wire.Column) string {
	parts := joinEach(key, ", ", func(_ int, c wire.Column) string { return "concat(" + row + "." + identifier(c.Name) + `) COLLATE "C"` })
	if len(key) == 1 {
		return "(" + parts + ")"
	}
	return "to_json(ARRAY[" + parts + "])::text"
}

func jsonOf(row string, columns []wire.Column) string {
	return "json_object(ARRAY[" + joinEach(columns, ", ", func(_ int, c wire.Column) string {
		return fmt.Sprintf(`%s, CASE num_nulls(%s.%s) WHEN 0 THEN concat(%[2]s.%[3]s) COLLATE "C" END`,
			pgdb.Literal(c.Name), row, identifier(c.Name))
	}) + "]::text[])"
}

// settingClauses returns the clauses that make the columns' text independent of the writer's session. Each
// costs the writer a little, so only those that matter are there.
func (t tableCapture) settingClauses() string {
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
		affected := slices.ContainsFunc(t.columns(), func(c wire.Column) bool {
			return c.Kind == wire.Other || c.Kind == wire.Array || slices.Contains(setting.kinds, c.Kind)
		})
		if computes || affected {
			clauses.WriteString(" SET " + setting.clause)
		}
	}
	return clauses.String()
}
