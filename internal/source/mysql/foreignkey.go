package mysql

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
)

// action is what a foreign key does to the child's rows. It is empty if the key refuses the parent's change.
type action string

const (
	cascade action = "CASCADE"
	setNull action = "SET NULL"
)

// foreignKey is one constraint of a child table.
type foreignKey struct {
	name                string
	child, parent       mysqldb.Table
	columns, referenced []string
	index               string // the child's index that starts with the columns, if one was found
	onDelete, onUpdate  action
}

func (k *foreignKey) cascades() bool { return k.onDelete != "" || k.onUpdate != "" }

// writesAny reports whether one of the names is a column of the key.
func (k *foreignKey) writesAny(names []string) bool {
	return slices.ContainsFunc(k.columns, func(column string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, column) })
	})
}

// definition is what SHOW CREATE TABLE says about a table. MariaDB's information_schema hides a foreign key's actions from a
// user who may only read the table.
type definition struct {
	keys        []*foreignKey
	partitioned bool
	hidden      bool // the user has no privilege on the whole table
	missing     bool // a foreign key may name a table that does not exist
}

// catalog reads each table's definition once.
type catalog struct {
	db          mysqldb.Querier
	definitions map[mysqldb.Table]definition
}

func (c *catalog) definition(ctx context.Context, t mysqldb.Table) (definition, error) {
	if d, ok := c.definitions[t]; ok {
		return d, nil
	}
	var ddl string
	err := forEachRow(ctx, c.db, "SHOW CREATE TABLE "+t.String(), []any{new(string), &ddl}, func() error { return nil })
	d := definition{keys: parseForeignKeys(t, ddl), partitioned: strings.Contains(ddl, " PARTITION BY ")}
	switch code := mysqldb.Code(err); {
	case code == errTableDenied, code == errDatabaseDenied:
		d.hidden = true
	case code == errNoTable, code == errNoDatabase:
		d.missing = true
	case err != nil:
		return d, classifyError(err)
	}
	c.definitions[t] = d
	return d, nil
}

// cascadingKeys returns the keys through which a change can reach a table, from any distance. It stops at the tables that the
// user cannot read, and returns them as hidden.
func (c *catalog) cascadingKeys(ctx context.Context, t mysqldb.Table) (keys []*foreignKey, hidden []mysqldb.Table, err error) {
	tables := []mysqldb.Table{t}
	for i := 0; i < len(tables); i++ {
		child, err := c.definition(ctx, tables[i])
		if err != nil {
			return nil, nil, err
		}
		if child.hidden {
			hidden = append(hidden, tables[i])
		}
		for _, key := range child.keys {
			if !key.cascades() {
				continue
			}
			parent, err := c.definition(ctx, key.parent)
			if err != nil {
				return nil, nil, err
			}
			if !parent.hidden && !parent.missing {
				keys = append(keys, key)
			}
			if !slices.Contains(tables, key.parent) {
				tables = append(tables, key.parent)
			}
		}
	}
	return keys, hidden, nil
}

// isReferenced reports whether another of the tables read so far has a foreign key to this one.
func (c *catalog) isReferenced(t mysqldb.Table) bool {
	for child, d := range c.definitions {
		if child != t && slices.ContainsFunc(d.keys, func(key *foreignKey) bool { return key.parent == t }) {
			return true
		}
	}
	return false
}

const (
	namePattern  = "`(?:[^`]|``)+`"
	namesPattern = "(?:" + namePattern + "(?:, ?)?)+"
)

var (
	constraintLine = regexp.MustCompile(`(?m)^  CONSTRAINT (` + namePattern + `) FOREIGN KEY \((` + namesPattern + `)\) ` +
		`REFERENCES (?:(` + namePattern + `)\.)?(` + namePattern + `) \((` + namesPattern + `)\)(.*)$`)
	indexLine    = regexp.MustCompile(`(?m)^  (?:PRIMARY KEY|(?:UNIQUE )?KEY (` + namePattern + `)) \((.*)$`)
	indexColumn  = regexp.MustCompile(namePattern + `(?:\(\d+\))?`)
	deleteAction = regexp.MustCompile(`ON DELETE (CASCADE|SET NULL)`)
	updateAction = regexp.MustCompile(`ON UPDATE (CASCADE|SET NULL)`)
)

func parseForeignKeys(child mysqldb.Table, ddl string) (keys []*foreignKey) {
	for _, m := range constraintLine.FindAllStringSubmatch(ddl, -1) {
		key := &foreignKey{
			name:       mysqldb.Unquote(m[1]),
			child:      child,
			parent:     mysqldb.Table{Database: cmp.Or(mysqldb.Unquote(m[3]), child.Database), Name: mysqldb.Unquote(m[4])},
			columns:    mysqldb.UnquoteAll(m[2]),
			referenced: mysqldb.UnquoteAll(m[5]),
			onDelete:   parseAction(deleteAction, m[6]),
			onUpdate:   parseAction(updateAction, m[6]),
		}
		key.index = findIndex(ddl, key.columns)
		keys = append(keys, key)
	}
	return keys
}

func parseAction(pattern *regexp.Regexp, clauses string) action {
	m := pattern.FindStringSubmatch(clauses)
	if m == nil {
		return ""
	}
	return action(m[1])
}

// findIndex returns the name of the first index that starts with the whole columns and that a query may use.
func findIndex(ddl string, columns []string) string {
	for _, m := range indexLine.FindAllStringSubmatch(ddl, -1) {
		parts := indexColumn.FindAllString(m[2], len(columns))
		matches := slices.EqualFunc(parts, columns, func(part, column string) bool {
			return strings.EqualFold(part, mysqldb.Quote(column))
		})
		unusable := strings.HasPrefix(m[2], "(") || strings.Contains(m[2], " INVISIBLE */") || strings.Contains(m[2], " IGNORED")
		if matches && !unusable {
			return cmp.Or(mysqldb.Unquote(m[1]), "PRIMARY")
		}
	}
	return ""
}
