package tabledef

import (
	"fmt"
	"strings"
)

// Create returns the statement that adds the index to a table. Native is used if it is set.
func (i Index) Create(table string, quote func(string) string) string {
	kind := ""
	switch {
	case i.Unique:
		kind = "UNIQUE "
	case i.Kind != "":
		kind = i.Kind + " "
	}
	body := i.Native
	if body == "" {
		parts := make([]string, len(i.Columns))
		for n, column := range i.Columns {
			parts[n] = quote(column)
			if i.Descending[n] {
				parts[n] += " DESC"
			}
		}
		body = "(" + strings.Join(parts, ", ") + ")"
	}
	return fmt.Sprintf("CREATE %sINDEX %s ON %s %s", kind, quote(i.Name), table, body)
}

// Add returns the statement that adds the foreign key to a table.
func (k ForeignKey) Add(table string, quote func(string) string) string {
	list := func(columns []string) string {
		quoted := make([]string, len(columns))
		for i, column := range columns {
			quoted[i] = quote(column)
		}
		return strings.Join(quoted, ", ")
	}
	statement := fmt.Sprintf("ALTER TABLE %s ADD CONSTRAINT %s FOREIGN KEY (%s) REFERENCES %s (%s) ON UPDATE %s ON DELETE %s %s",
		table, quote(k.Name), list(k.Columns), k.Parent, list(k.ParentColumns), k.OnUpdate, k.OnDelete, k.Deferral)
	return strings.TrimSpace(statement)
}
