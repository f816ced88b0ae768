package mysqldb

import (
	"fmt"
	"regexp"
	"strings"
)

// Quote returns a name as an identifier.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Literal returns text as a string constant that means the same under every sql_mode and client
// character set, and cannot end a comment. It is for statements that take no arguments.
func Literal(text string) string {
	if plain.MatchString(text) {
		return "'" + text + "'"
	}
	return fmt.Sprintf("_utf8mb4 X'%x'", text)
}

var plain = regexp.MustCompile(`^[0-9A-Za-z_ .,:+"{}\[\]-]*$`)

// Table is a table's name. An empty Database is that of the connection.
type Table struct{ Database, Name string }

const (
	bare       = `[0-9A-Za-z_$\x{80}-\x{FFFF}]+`
	identifier = "(" + bare + "|`(?:[^`\\x00]|``)+`|\"(?:[^\"\\x00]|\"\")+\")"
)

var tableName = regexp.MustCompile(`^(?:` + identifier + `\.)?` + identifier + `$`)

// ParseTable reads table or database.table, each part bare or in backticks or double quotes.
func ParseTable(text string) (Table, error) {
	m := tableName.FindStringSubmatch(text)
	if m == nil {
		return Table{}, fmt.Errorf("%q is not a table's name; "+
			"write table or database.table, with backticks around a part that needs them", text)
	}
	return Table{Database: Unquote(m[1]), Name: Unquote(m[2])}, nil
}

// Unquote returns a name without its backticks or double quotes, if it has any.
func Unquote(part string) string {
	if part == "" || part[0] != '`' && part[0] != '"' {
		return part
	}
	return strings.ReplaceAll(part[1:len(part)-1], part[:1]+part[:1], part[:1])
}

// String returns the name quoted for SQL.
func (t Table) String() string {
	if t.Database == "" {
		return Quote(t.Name)
	}
	return Quote(t.Database) + "." + Quote(t.Name)
}
