package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Judge implements target.Alterer.
func (*Target) Judge(table target.Layout, column, engine string, source wire.Column) target.Fit {
	fit, _ := judge(table, presentTypes(table), column, engine, source)
	return fit
}

func presentTypes(table target.Layout) map[string]string {
	types := map[string]string{}
	for _, c := range table.Columns {
		types[c.Name] = c.Type
	}
	return types
}

// judge also returns the type that the column should have. In a key, that is no wider than the other columns' types leave room for.
func judge(table target.Layout, types map[string]string, column, engine string, source wire.Column) (target.Fit, string) {
	present := types[column]
	wanted := typeFor(engine, source)
	have := capacityOf(present)
	holdsAnyText := have.Kind == wire.Text && have.Size == sqltarget.Unlimited
	switch {
	case present == wanted, present == source.Type && engine == "mysql":
		return target.Fits, present
	case have.Kind == wire.Other && sqltarget.ColumnOf(table, column).Kind == source.Kind && !builtIn.MatchString(present):
		return target.Fits, present // such as an enum of the table's owner
	case holdsAnyText && (source.Kind == wire.Other || source.Kind == wire.JSON):
		return target.Fits, present
	}
	fit, both := sqltarget.Widen(have, capacityOf(wanted))
	if fit == target.Fits {
		return fit, present
	}
	typ := wanted
	if both != capacityOf(wanted) {
		typ = typeWith(both)
	}
	if typ == "" {
		return target.Lossy, wanted
	}
	limited := withinKeys(table, types, column, typ)
	if limited == typ || fit == target.Lossy {
		return fit, limited
	}
	fit, _ = sqltarget.Widen(have, capacityOf(limited))
	if fit == target.Fits {
		return fit, present
	}
	return fit, limited
}

// withinKeys shortens a column's type to the room that its keys have for it.
func withinKeys(table target.Layout, types map[string]string, column, typ string) string {
	for _, key := range append([][]string{table.Key}, table.Unique...) {
		if !slices.Contains(key, column) {
			continue
		}
		room := keyBytes
		for _, other := range key {
			if other != column {
				room -= min(maxBytes(types[other]), room)
			}
		}
		typ = shortened(typ, room)
	}
	return typ
}

var plainCapacities = map[string]sqltarget.Capacity{
	"boolean": {Kind: wire.Int, Size: 7},
	"float":   {Kind: wire.Float, Size: 32}, "double": {Kind: wire.Float, Size: 64},
	"json": {Kind: wire.JSON}, "date": {Kind: wire.Date},
	"longtext": {Kind: wire.Text, Size: sqltarget.Unlimited}, "longblob": {Kind: wire.Bytes, Size: sqltarget.Unlimited},
}

func capacityOf(typ string) sqltarget.Capacity {
	base := target.BaseType(typ)
	size, scale, sized := target.Sizes(typ)
	unsigned := strings.Contains(typ, " unsigned")
	switch base {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		bits, _ := target.IntegerBits(wire.Column{Kind: wire.Int, Type: typ})
		return sqltarget.Capacity{Kind: wire.Int, Size: bits, Unsigned: unsigned}
	case "bit":
		return sqltarget.Capacity{Kind: wire.Int, Size: size, Unsigned: true}
	case "decimal":
		return sqltarget.Capacity{Kind: wire.Decimal, Size: size - scale, Scale: scale, Unsigned: unsigned}
	case "float", "double":
		c := plainCapacities[base]
		c.Unsigned = unsigned
		c.Scale = sqltarget.Unlimited
		if sized {
			c.Size, c.Scale = min(size-scale, c.Size-1), scale
		}
		return c
	case "char", "varchar":
		return sqltarget.Capacity{Kind: wire.Text, Size: size, Fixed: base == "char"}
	case "binary", "varbinary":
		return sqltarget.Capacity{Kind: wire.Bytes, Size: size, Fixed: base == "binary"}
	case "tinytext", "text", "mediumtext":
		return sqltarget.Capacity{Kind: wire.Text, Size: blobBytes[strings.TrimSuffix(base, "text")], InBytes: true}
	case "tinyblob", "blob", "mediumblob":
		return sqltarget.Capacity{Kind: wire.Bytes, Size: blobBytes[strings.TrimSuffix(base, "blob")]}
	case "time":
		return sqltarget.Capacity{Kind: wire.Time, Scale: size}
	case "timestamp": // its years are among those of a datetime, and the session's zone is UTC
		return sqltarget.Capacity{Kind: wire.Timestamp, Scale: size}
	case "datetime":
		return sqltarget.Capacity{Kind: wire.Timestamp, Size: 1, Scale: size}
	case "year":
		return sqltarget.Capacity{Kind: wire.Int, Size: 12, Unsigned: true, Fixed: true}
	}
	if c, known := plainCapacities[base]; known {
		return c
	}
	return sqltarget.Capacity{Kind: wire.Other}
}

// typeWith returns the least type with a capacity, or "" if there is none.
func typeWith(c sqltarget.Capacity) string {
	const maxDigits, maxVarchar = 65, 16383
	switch {
	case c.Kind == wire.Int && c.Size < 32:
		return "int"
	case c.Kind == wire.Int && c.Size < 64:
		return "bigint"
	case c.Kind == wire.Int:
		return "decimal(20,0)"
	case c.Kind == wire.Decimal && c.Size+c.Scale <= maxDigits:
		return fmt.Sprintf("decimal(%d,%d)", c.Size+c.Scale, c.Scale)
	case c.Kind == wire.Float:
		return "double"
	case c.Kind == wire.Timestamp:
		return fmt.Sprintf("datetime(%d)", c.Scale)
	case c.Kind == wire.Text && c.Size <= maxVarchar:
		return fmt.Sprintf("varchar(%d)", c.Size)
	case c.Kind == wire.Text:
		return "longtext"
	case c.Kind == wire.Bytes && c.Size <= maxVarchar:
		return fmt.Sprintf("varbinary(%d)", c.Size)
	case c.Kind == wire.Bytes:
		return "longblob"
	}
	return ""
}
