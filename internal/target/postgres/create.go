package postgres

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// createTable returns the statements that create a table and mark it.
func createTable(name string, table target.Table) []string {
	uses := map[string]int{}
	for _, c := range table.Columns {
		uses[target.CutName(c.Name)]++
	}
	quoteColumn := func(column string) string {
		if uses[target.CutName(column)] > 1 {
			return quote(target.HashedName(column))
		}
		return quote(target.CutName(column))
	}
	var lines []string
	marks := []string{commentOnTable(name, sqltarget.MadeMark)}
	for _, c := range table.Columns {
		line := quoteColumn(c.Name) + " " + typeFor(table.Engine, c)
		if slices.Contains(table.Required, c.Name) {
			line += " NOT NULL"
		}
		lines = append(lines, line)
		marks = append(marks, commentOnColumn(name, quoteColumn(c.Name), sqltarget.ColumnMark(c.Identity())))
	}
	// It fails if the table exists by now, which would otherwise get the marks.
	return append([]string{"CREATE TABLE " + name + sqltarget.Definition(lines, table, quoteColumn)}, marks...)
}

// checkDistinct refuses tables whose names PostgreSQL would cut to the same one.
func checkDistinct(missing []missingTable) error {
	given := map[[2]string]string{}
	for _, m := range missing {
		name := m.Name[len(m.Name)-1]
		cut := [2]string{m.Name[0], target.CutName(name)}
		if other, taken := given[cut]; taken && other != name {
			return target.UnfitError(fmt.Sprintf(
				`tables %s and %s would be one, as PostgreSQL keeps 63 bytes of a name; give one rule a shorter "table"`, other, name))
		}
		given[cut] = name
	}
	return nil
}

// builtIn matches the types that every database has. A type comes from a hub, and only one that
// matches gets into a statement.
var builtIn = regexp.MustCompile(`^(boolean|smallint|integer|bigint|real|double precision|money|text|name|"char"|bpchar|bytea|uuid|date|` +
	`jsonb?|jsonpath|xml|inet|cidr|macaddr8?|point|line|lseg|box|path|polygon|circle|tsvector|tsquery|oid|pg_lsn|` +
	`(int4|int8|num|ts|tstz|date)(multi)?range|(numeric|(character|bit)( varying)?)(\(\d+(,-?\d+)?\))?|` +
	`time(stamp)?(\(\d\))? with(out)? time zone|interval( (year|month|day|hour|minute|second|to))*(\(\d\))?)(\[\])?$`)

var losslessTypes = map[wire.Kind]string{
	wire.Bool: "boolean", wire.Int: "bigint", wire.BigInt: "bigint", wire.Decimal: "numeric", wire.Float: "double precision",
	wire.Bytes: "bytea", wire.UUID: "uuid", wire.Date: "date", wire.Time: "time", wire.Timestamp: "timestamp",
	wire.Instant: "timestamptz", wire.JSON: "json",
}

func typeFor(engine string, c wire.Column) string {
	if engine == "mysql" {
		if typ := closestToMySQL(c); typ != "" {
			return typ
		}
	}
	switch {
	case engine == "postgres" && builtIn.MatchString(c.Type):
		return c.Type
	case c.Kind == wire.Array:
		return typeFor("", wire.Column{Kind: c.Element}) + "[]"
	case c.Kind == wire.BigInt && sqltarget.Unsigned(c):
		return "numeric(20)"
	case losslessTypes[c.Kind] != "":
		return losslessTypes[c.Kind]
	}
	return "text"
}

// closestToMySQL returns the type with a MySQL column's length, scale or range, or "" if its kind says it all.
func closestToMySQL(c wire.Column) string {
	bits, _ := target.IntegerBits(c)
	whole, fraction, isDecimal := target.DecimalDigits(c)
	decimals, _, _ := target.Sizes(c.Type)
	switch base := target.BaseType(c.Type); {
	case bits > 63:
		return "numeric(20)"
	case bits > 31:
		return "bigint"
	case bits > 15:
		return "integer"
	case bits > 0:
		return "smallint"
	case isDecimal && whole+fraction > 0:
		return fmt.Sprintf("numeric(%d,%d)", whole+fraction, fraction)
	case target.Length(c) > 0: // MySQL's char(n) has no padding, which PostgreSQL's would add
		return fmt.Sprintf("varchar(%d)", target.Length(c))
	case base == "float":
		return "real"
	case base == "time": // it runs from -838 to 838 hours
		return "interval"
	case base == "datetime":
		return fmt.Sprintf("timestamp(%d)", decimals)
	case base == "timestamp":
		return fmt.Sprintf("timestamptz(%d)", decimals)
	}
	return ""
}
