package sqlite

import (
	"context"
	"database/sql"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// definition is a table's CREATE TABLE, cut at the commas between its columns and constraints. Editing that text
// keeps whatever the table's owner has added.
type definition struct {
	name       string
	head, tail string   // up to the opening parenthesis, and from the closing one
	items      []string // with the spaces and comments around them
	dependents []string // the statements that make its indexes and triggers
}

const (
	quotedText = "`(?:[^`]|``)*`" + `|"(?:[^"]|"")*"|'(?:[^']|'')*'|\[[^\]]*\]`
	sqlComment = `--[^\n]*|(?s:/\*.*?\*/)`
	blanks     = `(?:\s|` + sqlComment + `)*`
)

var (
	token      = regexp.MustCompile(quotedText + "|" + sqlComment + `|[(),]`)
	columnItem = regexp.MustCompile(`^(` + blanks + `)(` + quotedText + `|[^\s(]+)(` + blanks + `)((?s).*)$`)
	keyItem    = regexp.MustCompile(`(?i)^` + blanks + `(CONSTRAINT\s+(` + quotedText + `|\S+)\s+)?PRIMARY\s+KEY`)
	markText   = regexp.MustCompile(`/\* tidings-column:\S+ \*/ `)
)

func readDefinition(ctx context.Context, conn *sql.Conn, name string) (*definition, error) {
	texts, err := queryTexts(ctx, conn, `SELECT sql FROM sqlite_schema
		WHERE tbl_name = ? COLLATE NOCASE AND sql IS NOT NULL ORDER BY type <> 'table', rowid`, name)
	if err != nil || len(texts) == 0 {
		return &definition{name: name}, err
	}
	d := &definition{name: name, dependents: texts[1:]}
	create := texts[0]
	depth, start := 0, 0
	for _, at := range token.FindAllStringIndex(create, -1) {
		switch mark := create[at[0]:at[1]]; {
		case mark == "(" && depth == 0:
			d.head = create[:at[1]]
			start = at[1]
			depth++
		case mark == "(":
			depth++
		case mark == ")" && depth > 1:
			depth--
		case depth == 1 && (mark == "," || mark == ")"):
			d.items = append(d.items, create[start:at[0]])
			d.tail = create[at[0]:]
			start = at[1]
		}
	}
	return d, nil
}

func (d *definition) String() string { return d.head + strings.Join(d.items, ",") + d.tail }

// columnText is a column's item. A mark is a comment between the name and the type, where every ALTER TABLE keeps it.
type columnText struct {
	index  int
	name   string // with the blanks before it
	blanks string
	rest   string // from the type on
}

func (d *definition) column(name string) (columnText, bool) {
	for i, item := range d.items {
		m := columnItem.FindStringSubmatch(item)
		if m != nil && unquote(m[2]) == name {
			return columnText{index: i, name: m[1] + m[2], blanks: m[3], rest: m[4]}, true
		}
	}
	return columnText{}, false
}

func (d *definition) set(c columnText) { d.items[c.index] = c.name + c.blanks + c.rest }

func unquote(name string) string {
	switch first := name[:1]; first {
	case "`", `"`, "'":
		return strings.ReplaceAll(name[1:len(name)-1], first+first, first)
	case "[":
		return name[1 : len(name)-1]
	}
	return name
}

func markComment(identity string) string { return "/* " + sqltarget.ColumnMark(identity) + " */ " }

func (c *columnText) mark(identity string) {
	c.blanks = " " + strings.TrimLeft(markText.ReplaceAllString(c.blanks, ""), " ") + markComment(identity)
}

// retype replaces the declared type, which SQLite may report in another case.
func (c *columnText) retype(from, to string) {
	if from == "" {
		to = " " + to + " "
	}
	c.rest = to + c.rest[min(len(from), len(c.rest)):]
}

var (
	notNull   = regexp.MustCompile(`(?i)\s*\bNOT\s+NULL\b(\s+ON\s+CONFLICT\s+\w+)?`)
	columnKey = regexp.MustCompile(`(?i)\s*\bPRIMARY\s+KEY\b(\s+(ASC|DESC))?(\s+ON\s+CONFLICT\s+\w+)?(\s+AUTOINCREMENT)?`)
)

// remove deletes the first constraint that matches outside quotes and parentheses.
func (c *columnText) remove(constraint *regexp.Regexp) {
	for _, at := range constraint.FindAllStringIndex(c.rest, -1) {
		depth, quoted := 0, false
		for _, t := range token.FindAllStringIndex(c.rest, -1) {
			if t[0] < at[0] {
				quoted = t[1] > at[0]
				depth += map[string]int{"(": 1, ")": -1}[c.rest[t[0]:t[1]]]
			}
		}
		if depth == 0 && !quoted {
			c.rest = c.rest[:at[0]] + c.rest[at[1]:]
			return
		}
	}
}

// setKey replaces the primary key.
func (d *definition) setKey(old, key []string) {
	for _, name := range old {
		if c, found := d.column(name); found {
			c.remove(columnKey)
			d.set(c)
		}
	}
	for _, name := range key {
		if c, found := d.column(name); found && !notNull.MatchString(c.rest) {
			c.rest += "\n    NOT NULL" // the line may end in a comment
			d.set(c)
		}
	}
	d.items = append(slices.DeleteFunc(d.items, keyItem.MatchString), "\n    PRIMARY KEY "+sqltarget.QuoteAll(key, quote)+"\n")
}

// rebuild returns the statements that make the table anew from this definition, with its rows, indexes and triggers.
// Foreign keys must be off, or dropping the table would delete the rows that refer to it.
func (d *definition) rebuild(columns, values []string) []string {
	table := quote(d.name)
	return append([]string{
		"CREATE TABLE tidings_rebuilt AS SELECT * FROM " + table,
		"DROP TABLE " + table,
		d.String(),
		"INSERT OR ABORT INTO " + table + " " + sqltarget.QuoteAll(columns, quote) +
			" SELECT " + strings.Join(values, ", ") + " FROM tidings_rebuilt",
		"DROP TABLE tidings_rebuilt",
	}, d.dependents...)
}

func queryTexts(ctx context.Context, conn *sql.Conn, query, table string) (texts []string, err error) {
	var text string
	err = sqlrows.ForEach(ctx, conn, query, []any{table}, []any{&text}, func() { texts = append(texts, text) })
	return texts, err
}
