package rule

import (
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// key returns the target columns that identify a row.
func (c *compiler) key(live []output) []string {
	key := c.def.Key
	switch {
	case len(key) > 0:
		c.checkUnique(key)
	case len(c.table.Key) > 0:
		key = c.table.Key
	case c.hasFixedColumns():
		c.fail("key", `key: the table has no primary key; add one, or name a unique key under "key"`)
	default:
		key = c.copiedKey(live)
	}
	perItem := false
	for n, name := range key {
		i := find(live, name)
		switch {
		case i < 0:
			c.fail("key",
				`key: no value for the key column %s; add it to "columns", or name a unique key that the rule fills under "key"`, name)
			perItem = true
		case slices.Index(key, name) < n:
			c.fail("key", "key: names %s twice; keep one of the two", name)
		case live[i].formula == nil:
			perItem = true
		default:
			perItem = perItem || live[i].formula.PerItem
			c.checkCollation(live[i])
		}
	}
	if c.def.Each != "" && len(key) > 0 && !perItem {
		c.fail("key", `key: %s is the same for every item of "each"; make a column with item or index a part of the key`, list(key))
	}
	return key
}

func (c *compiler) checkUnique(key []string) {
	same := func(unique []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(unique)), slices.Sorted(slices.Values(key)))
	}
	if c.hasFixedColumns() && !same(c.table.Key) && !slices.ContainsFunc(c.table.Unique, same) {
		c.fail("key", "key: %s is neither the table's primary key nor a unique key; add a unique index on exactly these columns", list(key))
	}
}

// copiedKey finds the plain copies of the entity's key columns.
func (c *compiler) copiedKey(live []output) []string {
	if len(c.schema.Key) == 0 {
		c.fail("key", `key: the entity has no key columns; name the target columns that identify a row under "key"`)
	}
	var key []string
	for _, name := range c.schema.Key {
		i := slices.IndexFunc(live, func(o output) bool { return c.isCopyOf(o, name) })
		if i < 0 {
			c.fail("key", `key: no column is a plain copy of the entity's key column %s; `+
				`add one, or name the target columns that identify a row under "key"`, name)
			return nil
		}
		key = append(key, live[i].Name)
	}
	return key
}

// checkCollation refuses a key under which different records would overwrite each other.
func (c *compiler) checkCollation(o output) {
	if c.schema.Engine != "postgres" || o.Kind != wire.Text || !slices.Contains(c.table.Folded, o.Name) {
		return
	}
	for _, i := range o.formula.Reads {
		if from := c.schema.Columns[i]; from.Kind == wire.Text && slices.Contains(c.schema.Key, from.Name) && !c.bothCitext(o, from) {
			c.fail("key", "key: the column %s ignores case or trailing spaces, but the source's key %s does not, "+
				"so two records could share a row; give it a binary collation "+
				"(PostgreSQL text, MySQL utf8mb4_0900_bin, MariaDB utf8mb4_nopad_bin, SQLite BINARY)", o.Name, from.Name)
			return
		}
	}
}

// bothCitext reports whether a key is copied between two columns that ignore case in the same way.
func (c *compiler) bothCitext(o output, from wire.Column) bool {
	citext := func(column wire.Column) bool {
		return column.Type[strings.LastIndexByte(column.Type, '.')+1:] == "citext"
	}
	return c.isCopyOf(o, from.Name) && citext(from) &&
		slices.ContainsFunc(c.table.Columns, func(to wire.Column) bool { return to.Name == o.Name && citext(to) })
}
