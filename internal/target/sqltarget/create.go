package sqltarget

import (
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Definition returns what follows the name in CREATE TABLE: the columns' lines, then the keys.
func Definition(lines []string, table target.Table, quote func(string) string) string {
	key := func(kind string, columns []string) {
		lines = append(lines, kind+" "+QuoteAll(columns, quote))
	}
	if len(table.Key) > 0 {
		key("PRIMARY KEY", table.Key)
	}
	for _, columns := range table.Unique {
		key("UNIQUE", columns)
	}
	return " (\n    " + strings.Join(lines, ",\n    ") + "\n)"
}

// Unsigned reports whether a source's integer column may use all 64 bits.
func Unsigned(c wire.Column) bool {
	return strings.Contains(c.Type, "unsigned") || strings.HasPrefix(c.Type, "bit")
}
