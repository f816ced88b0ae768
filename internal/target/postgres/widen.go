package postgres

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Judge implements target.Alterer.
func (*Target) Judge(table target.Layout, column, engine string, source wire.Column) target.Fit {
	fit, _ := judge(sqltarget.ColumnOf(table, column), engine, source)
	return fit
}

// judge also returns the type that the column should have.
func judge(column wire.Column, engine string, source wire.Column) (target.Fit, string) {
	wanted := typeFor(engine, source)
	have, isArray := strings.CutSuffix(column.Type, "[]")
	want, wantsArray := strings.CutSuffix(wanted, "[]")
	switch {
	case column.Type == wanted, column.Type == source.Type && engine == "postgres":
		return target.Fits, column.Type
	case !builtIn.MatchString(column.Type) && column.Kind == source.Kind: // such as an enum of the table's owner
		return target.Fits, column.Type
	case isArray != wantsArray:
		return target.Lossy, wanted
	case have == "text" && source.Kind == wire.Other, have == "json" && want == "jsonb":
		return target.Fits, column.Type
	case have == "jsonb" && want == "json", capacityOf(have).Kind == wire.Time && want == "interval", have == "cidr" && want == "inet":
		return target.Widens, wanted
	}
	fit, both := sqltarget.Widen(capacityOf(have), capacityOf(want))
	switch {
	case fit == target.Fits:
		return fit, column.Type
	case both == capacityOf(want):
		return fit, wanted
	}
	return fit, typeWith(both) + strings.TrimPrefix(wanted, want)
}

// plainCapacities has the types without a modifier, under each name that the catalog or typeFor gives them.
var plainCapacities = map[string]sqltarget.Capacity{
	"smallint": {Kind: wire.Int, Size: 15}, "integer": {Kind: wire.Int, Size: 31}, "bigint": {Kind: wire.Int, Size: 63},
	"real": {Kind: wire.Float, Size: 32}, "double precision": {Kind: wire.Float, Size: 64},
	"numeric":           {Kind: wire.Decimal, Size: sqltarget.Unlimited, Scale: sqltarget.Unlimited},
	"text":              {Kind: wire.Text, Size: sqltarget.Unlimited},
	"character varying": {Kind: wire.Text, Size: sqltarget.Unlimited},
	"varchar":           {Kind: wire.Text, Size: sqltarget.Unlimited},
	"character":         {Kind: wire.Text, Size: 1, Fixed: true},
	"bpchar":            {Kind: wire.Text, Size: sqltarget.Unlimited, Fixed: true},
	"boolean":           {Kind: wire.Bool}, "uuid": {Kind: wire.UUID}, "date": {Kind: wire.Date},
	"json": {Kind: wire.JSON}, "jsonb": {Kind: wire.JSON},
	"time": {Kind: wire.Time, Scale: 6}, "time without time zone": {Kind: wire.Time, Scale: 6},
	"timestamp": {Kind: wire.Timestamp, Scale: 6}, "timestamp without time zone": {Kind: wire.Timestamp, Scale: 6},
	"timestamptz": {Kind: wire.Instant, Scale: 6}, "timestamp with time zone": {Kind: wire.Instant, Scale: 6},
	"bit varying": {Kind: wire.Bytes, Size: sqltarget.Unlimited},
}

func capacityOf(typ string) sqltarget.Capacity {
	c, known := plainCapacities[modifierNumbers.ReplaceAllString(typ, "")]
	if !known {
		return sqltarget.Capacity{Kind: wire.Other}
	}
	m := modifierNumbers.FindStringSubmatch(typ)
	if m == nil {
		return c
	}
	first, _ := strconv.Atoi(m[1])
	second, _ := strconv.Atoi(m[2])
	switch c.Kind {
	case wire.Decimal:
		c.Size, c.Scale = first-second, second
	case wire.Time, wire.Timestamp, wire.Instant:
		c.Scale = first
	default:
		c.Size = first
	}
	return c
}

// maxPrecision is the most digits that a numeric can be declared with.
const maxPrecision = 1000

// typeWith returns the type for a text or a decimal. Only among those can each of two types hold what the other does not.
func typeWith(c sqltarget.Capacity) string {
	switch {
	case c.Kind == wire.Text && c.Size == sqltarget.Unlimited:
		return "text"
	case c.Kind == wire.Text:
		return fmt.Sprintf("varchar(%d)", c.Size)
	case c.Size > maxPrecision-c.Scale:
		return "numeric"
	}
	return fmt.Sprintf("numeric(%d,%d)", c.Size+c.Scale, c.Scale)
}
