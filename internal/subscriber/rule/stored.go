package rule

import (
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

// storedName returns the name that a column has in the table, which differs if it is too long for PostgreSQL.
func (c *compiler) storedName(name string) string {
	if c.table.Engine != "postgres" {
		return name
	}
	for _, stored := range []string{name, target.HashedName(name), target.CutName(name)} {
		if c.column(stored).Name != "" {
			return stored
		}
	}
	return name
}

// withStoredNames returns a rule that names each target column as the table does.
func (c *compiler) withStoredNames(def config.Rule) config.Rule {
	def.Key = slices.Clone(def.Key)
	for i, name := range def.Key {
		def.Key[i] = c.storedName(name)
	}
	def.Columns = slices.Clone(def.Columns)
	def.Deleted = slices.Clone(def.Deleted)
	for _, columns := range [][]config.Column{def.Columns, def.Deleted} {
		for i := range columns {
			columns[i].Name = c.storedName(columns[i].Name)
		}
	}
	return def
}

// padded returns the indexes of the copies of PostgreSQL's char(n) whose target would take the padding for a part of the value.
func (c *compiler) padded(outputs []output) (indexes []int) {
	for i, o := range outputs {
		if o.Kind == wire.Text && strings.HasPrefix(o.Type, "character(") && !c.ignoresPadding(c.column(o.Name)) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (c *compiler) ignoresPadding(into wire.Column) bool {
	switch c.table.Engine {
	case "postgres":
		return strings.HasPrefix(into.Type, "character(") || into.Type == "bpchar"
	case "mysql":
		return strings.HasPrefix(into.Type, "char(")
	}
	return false
}

// DropsPadding reports whether the rule takes the padding off a copy of a char(n) column.
func (r *Rule) DropsPadding() bool { return len(r.padded) > 0 }
