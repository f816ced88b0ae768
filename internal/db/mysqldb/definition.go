package mysqldb

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/db/tabledef"
)

// definitionReader reads one table's rows of information_schema.
type definitionReader struct {
	conn    *sql.Conn
	name    Table
	current string // the connection's database
	mariaDB bool
	create  string // what SHOW CREATE TABLE gives
	table   tabledef.Table
}

// Definition reads the definition of a table, whose name is written as in SQL.
func Definition(ctx context.Context, conn *sql.Conn, sqlName string) (tabledef.Table, error) {
	name, err := ParseTable(sqlName)
	if err != nil {
		return tabledef.Table{}, err
	}
	r := &definitionReader{conn: conn, name: name}
	if err := conn.QueryRowContext(ctx, "SELECT DATABASE(), VERSION() LIKE '%MariaDB%'").Scan(&r.current, &r.mariaDB); err != nil {
		return tabledef.Table{}, err
	}
	if name.Database == "" {
		r.name.Database = r.current
	}
	r.table = tabledef.Table{Name: r.shortName(r.name), BareName: name.Name, Engine: "mysql"}
	if err := conn.QueryRowContext(ctx, "SHOW CREATE TABLE "+r.name.String()).Scan(new(string), &r.create); err != nil {
		return tabledef.Table{}, fmt.Errorf("table %s: %w", sqlName, err)
	}
	for _, read := range []func(context.Context) error{r.columns, r.counter, r.indexes, r.foreignKeys, r.others} {
		if err := read(ctx); err != nil {
			return tabledef.Table{}, fmt.Errorf("table %s: %w", sqlName, err)
		}
	}
	return r.table, nil
}

func (r *definitionReader) shortName(t Table) string {
	if t.Database == r.current {
		t.Database = ""
	}
	return t.String()
}

// each runs a query whose arguments are the table's database and name, and calls use once each row is in the fields.
func (r *definitionReader) each(ctx context.Context, query string, use func(), fields ...any) error {
	return sqlrows.ForEach(ctx, r.conn, query, []any{r.name.Database, r.name.Name}, fields, use)
}

func (r *definitionReader) columns(ctx context.Context) error {
	var (
		name, typ, extra, collation, comment string
		notNull                              bool
		value                                sql.NullString
	)
	add := func() {
		c := tabledef.Column{
			Name: name, Type: typ, NotNull: notNull, Default: r.parseDefault(value, typ, extra),
			Generated: strings.Contains(extra, " generated"), StampsUpdates: strings.Contains(extra, "on update"),
		}
		if strings.Contains(extra, "auto_increment") {
			c.Counter = &tabledef.Counter{Step: 1}
		}
		if collation != "" {
			c.Attributes = " COLLATE " + collation
		}
		if comment != "" {
			c.Attributes += " COMMENT '" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(comment) + "'"
		}
		r.table.Columns = append(r.table.Columns, c)
	}
	return r.each(ctx, `
		SELECT column_name, column_type, LOWER(extra), COALESCE(collation_name, ''), column_comment, is_nullable = 'NO', column_default
		FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`,
		add, &name, &typ, &extra, &collation, &comment, &notNull, &value)
}

var (
	numberDefault = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	textDefault   = regexp.MustCompile(`^'((?:[^'\\]|''|\\.)*)'$`)
	nowDefault    = regexp.MustCompile(`(?i)^(current_timestamp|now)(\(\d?\))?$`)
	binaryType    = regexp.MustCompile(`^(bit|(var)?binary|\w*blob)\b`)
	unescape      = strings.NewReplacer(`''`, `'`, `\'`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00", `\Z`, "\x1a")
)

// parseDefault reads column_default. MariaDB has SQL there. MySQL has a bare value, or an escaped expression that extra marks.
func (r *definitionReader) parseDefault(value sql.NullString, typ, extra string) tabledef.Default {
	text := value.String
	isSQL := r.mariaDB || strings.Contains(extra, "default_generated")
	quoted := textDefault.FindStringSubmatch(text)
	switch {
	case !value.Valid || isSQL && text == "NULL":
		return tabledef.Default{}
	case isSQL && nowDefault.MatchString(text):
		return tabledef.Default{Kind: tabledef.Now, Text: text}
	case isSQL && text == "curdate()":
		return tabledef.Default{Kind: tabledef.Today, Text: text}
	case isSQL && !r.mariaDB:
		return tabledef.Default{Kind: tabledef.Native, Text: unescape.Replace(text)}
	case binaryType.MatchString(typ) && text != "":
		return tabledef.Default{Kind: tabledef.Native, Text: text}
	case isSQL && quoted != nil:
		text = unescape.Replace(quoted[1])
	case isSQL && strings.Contains(text, "nextval("):
		return tabledef.Default{Kind: tabledef.Local, Text: text}
	case isSQL && !numberDefault.MatchString(text):
		return tabledef.Default{Kind: tabledef.Native, Text: text}
	}
	if strings.HasPrefix(text, "0000-00-00") {
		return tabledef.Default{Kind: tabledef.Native, Text: Literal(text)}
	}
	return tabledef.Default{Kind: tabledef.Constant, Text: text}
}

var nextValue = regexp.MustCompile(`\n\) ENGINE=\w+ AUTO_INCREMENT=(\d+)`)

// counter reads SHOW CREATE TABLE, since MySQL's information_schema may give a value that is a day old.
func (r *definitionReader) counter(context.Context) error {
	for _, c := range r.table.Columns {
		if c.Counter == nil {
			continue
		}
		if m := nextValue.FindStringSubmatch(r.create); m != nil {
			next, err := strconv.ParseInt(m[1], 10, 64)
			c.Counter.Last = next - 1
			c.Counter.Hidden = err != nil
		}
	}
	return nil
}

func (r *definitionReader) indexes(ctx context.Context) error {
	var (
		name, column, kind string
		unique, descending bool
		prefix             int
		expressions        = map[string]bool{}
		parts              = map[string][]string{}
	)
	add := func() {
		if parts[name] == nil {
			r.table.Indexes = append(r.table.Indexes, tabledef.Index{Name: name, Unique: unique, Plain: true})
		}
		index := &r.table.Indexes[len(r.table.Indexes)-1]
		part := Quote(column)
		switch {
		case column == "":
			expressions[name] = true
			index.Plain = false
		case kind == "FULLTEXT" || kind == "SPATIAL":
			index.Kind = kind
			index.Plain = false
		case prefix > 0:
			part += fmt.Sprintf("(%d)", prefix)
			index.Plain = false
		}
		if descending {
			part += " DESC"
		}
		parts[name] = append(parts[name], part)
		index.Native = ""
		if !expressions[name] {
			index.Columns = append(index.Columns, column)
			index.Descending = append(index.Descending, descending)
			index.Native = "(" + strings.Join(parts[name], ", ") + ")"
		}
	}
	return r.each(ctx, `
		SELECT index_name, COALESCE(column_name, ''), index_type, non_unique = 0, COALESCE(collation = 'D', 0), COALESCE(sub_part, 0)
		FROM information_schema.statistics WHERE table_schema = ? AND table_name = ? ORDER BY index_name, seq_in_index`,
		add, &name, &column, &kind, &unique, &descending, &prefix)
}

// foreignKeys reads SHOW CREATE TABLE, since MariaDB hides referential_constraints from an account that may only select.
func (r *definitionReader) foreignKeys(context.Context) error {
	for _, m := range foreignKeyLine.FindAllStringSubmatch(r.create, -1) {
		parent, err := ParseTable(m[3])
		if err != nil {
			return err
		}
		if parent.Database == "" {
			parent.Database = r.name.Database
		}
		r.table.ForeignKeys = append(r.table.ForeignKeys, tabledef.ForeignKey{
			Name: Unquote(m[1]), Columns: UnquoteAll(m[2]), Parent: r.shortName(parent), ParentColumns: UnquoteAll(m[4]),
			OnDelete: cmp.Or(m[5], "RESTRICT"), OnUpdate: cmp.Or(m[6], "RESTRICT"),
		})
	}
	for _, m := range checkLine.FindAllStringSubmatch(r.create, -1) {
		r.table.Others = append(r.table.Others, "check "+Unquote(m[1]))
	}
	return nil
}

const (
	quotedName = "`(?:[^`]|``)+`"
	quotedList = `\(((?:` + quotedName + `(?:, ?)?)+)\)`
	keyAction  = `(RESTRICT|CASCADE|SET NULL|SET DEFAULT|NO ACTION)`
)

var (
	foreignKeyLine = regexp.MustCompile(`\n  CONSTRAINT (` + quotedName + `) FOREIGN KEY ` + quotedList +
		` REFERENCES ((?:` + quotedName + `\.)?` + quotedName + `) ` + quotedList +
		`(?: ON DELETE ` + keyAction + `)?(?: ON UPDATE ` + keyAction + `)?`)
	checkLine   = regexp.MustCompile(`\n  CONSTRAINT (` + quotedName + `) CHECK `)
	quotedNames = regexp.MustCompile(quotedName)
)

// UnquoteAll returns the names in a list, where each is in backticks.
func UnquoteAll(list string) (names []string) {
	for _, name := range quotedNames.FindAllString(list, -1) {
		names = append(names, Unquote(name))
	}
	return names
}

func (r *definitionReader) others(ctx context.Context) error {
	var name string
	return r.each(ctx, `
		SELECT trigger_name FROM information_schema.triggers
		WHERE event_object_schema = ? AND event_object_table = ? AND LEFT(trigger_name, 8) <> 'tidings_' ORDER BY 1`,
		func() { r.table.Others = append(r.table.Others, "trigger "+name) }, &name)
}
