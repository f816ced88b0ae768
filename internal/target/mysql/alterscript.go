package mysql

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// alterScript empties columns first, since DDL cannot share a transaction with that, and a new mark may say that it is done.
func alterScript(a target.Alteration, text definition) ([]string, error) {
	edits, err := sqltarget.Edits(a)
	if err != nil {
		return nil, err
	}
	edits, types := alteredTypes(a, edits)
	var statements, actions []string
	table := a.From.Name
	if a.Key != nil && len(a.From.Key) > 0 {
		actions = append(actions, "DROP PRIMARY KEY")
	}
	for _, e := range edits {
		switch {
		case e.Empty && slices.Contains(a.From.Key, e.From): // it cannot be NULL until the key changes, so it is made anew
			e.To.ID = cmp.Or(e.To.ID, e.Old.ID)
			actions = append(actions, "DROP COLUMN "+mysqldb.Quote(e.From), addColumn(a, e, types[e.To.Name]))
			continue
		case e.Empty && e.Relax:
			relaxed := sqltarget.Edit{ColumnChange: target.ColumnChange{From: e.From, To: wire.Column{Name: e.From}, Relax: true}}
			statements = append(statements, "ALTER TABLE "+table+" "+changeColumn(text, relaxed, "", false))
		}
		if e.Empty {
			statements = append(statements, sqltarget.EmptyColumn(table, mysqldb.Quote(e.From)))
		}
		actions = append(actions, columnActions(a, text, e, types[e.To.Name])...)
	}
	if a.Key != nil {
		actions = append(actions, "ADD PRIMARY KEY "+sqltarget.QuoteAll(a.Key, mysqldb.Quote))
	}
	if a.From.Made && !text.isMarked(table) {
		actions = append(actions, madeOption(table))
	}
	if len(actions) == 0 {
		return statements, nil
	}
	return append(statements, "ALTER TABLE "+table+" "+strings.Join(actions, ", ")), nil
}

// alteredTypes returns the type of each column under its new name, such that keys and rows stay within the server's limits.
// Where the changed columns cannot make enough room, it adds edits that turn others into TEXT.
func alteredTypes(a target.Alteration, edits []sqltarget.Edit) ([]sqltarget.Edit, map[string]string) {
	present := presentTypes(a.From)
	for _, e := range edits {
		if e.Retype {
			_, present[e.From] = judge(a.From, present, e.From, a.Engine, e.To)
		}
	}
	types := map[string]string{}
	keyed := slices.Concat(a.From.Key, slices.Concat(a.From.Unique...))
	var changed, others []string
	for _, c := range a.From.Columns {
		name := c.Name
		if i := slices.IndexFunc(edits, func(e sqltarget.Edit) bool { return e.From == c.Name }); i >= 0 {
			name = edits[i].To.Name
		} else {
			edits = append(edits, sqltarget.Edit{ColumnChange: target.ColumnChange{From: name, To: wire.Column{Name: name}}, Old: c})
		}
		if name == "" { // dropped
			continue
		}
		types[name] = present[c.Name]
		switch {
		case slices.Contains(keyed, c.Name), slices.Contains(a.Key, name):
		case present[c.Name] != c.Type:
			changed = append(changed, name)
		default:
			others = append(others, name)
		}
	}
	for _, e := range edits {
		if e.Adds() {
			types[e.To.Name] = typeFor(a.Engine, e.To)
			changed = append(changed, e.To.Name)
		}
	}
	fitKey(types, a.Key) // strict mode refuses the ALTER if that would cut a value
	changed = slices.DeleteFunc(changed, func(name string) bool { return slices.Contains(a.Key, name) })
	candidates := [][]string{changed}
	if a.From.Made && len(changed) > 0 {
		candidates = append(candidates, others)
	}
	for _, columns := range candidates {
		fitRow(types, columns, rowBytes, bytesInRow)
		fitRow(types, columns, pageBytes, bytesInPage)
	}
	return edits, types
}

func columnActions(a target.Alteration, text definition, e sqltarget.Edit, typ string) []string {
	if typ == e.Old.Type {
		typ = ""
	}
	switch {
	case e.Drop:
		return []string{"DROP COLUMN " + mysqldb.Quote(e.From)}
	case e.Adds():
		return []string{addColumn(a, e, typ)}
	case typ != "", e.Relax, e.To.ID != "":
		return []string{changeColumn(text, e, typ, slices.Contains(a.Key, e.To.Name))}
	case e.Renames():
		return []string{"RENAME COLUMN " + mysqldb.Quote(e.From) + " TO " + mysqldb.Quote(e.To.Name)}
	}
	return nil
}

// addColumn leaves the collation to the table, whose default Create has chosen.
func addColumn(a target.Alteration, e sqltarget.Edit, typ string) string {
	action := "ADD COLUMN " + mysqldb.Quote(e.To.Name) + " " + typ
	if !slices.Contains(a.Key, e.To.Name) {
		action += " NULL"
	}
	if e.To.ID != "" {
		action += markOption(e.To.ID)
	}
	return action
}

func markOption(identity string) string { return " COMMENT '" + sqltarget.ColumnMark(identity) + "'" }

var (
	collationOptions = regexp.MustCompile(`^( CHARACTER SET \w+)?( COLLATE \w+)?`)
	nullOptions      = regexp.MustCompile(`^( NULL)?( DEFAULT NULL)?`)
	checkOption      = regexp.MustCompile(` CHECK \(.*\)$`)
)

// changeColumn edits the column's own definition, since CHANGE COLUMN forgets whatever it does not repeat.
// An empty type keeps the present one.
func changeColumn(text definition, e sqltarget.Edit, typ string, joinsKey bool) string {
	line := text.column(e.From)
	present := columnType.FindString(line)
	collation := collationOptions.FindString(line[len(present):])
	options := line[len(present)+len(collation):]
	var comment, check string
	if m := columnComment.FindStringSubmatch(options); m != nil {
		comment, check = m[1], m[2]
		options = strings.TrimSuffix(options, m[0])
	} else {
		check = checkOption.FindString(options)
		options = strings.TrimSuffix(options, check)
	}
	if typ != "" && capacityOf(typ).Kind != wire.Text {
		collation = ""
	}
	if typ != "" && strings.HasPrefix(check, " CHECK (json_valid(") { // MariaDB's way to write the type json
		check = ""
	}
	if e.Relax {
		options = strings.Replace(options, " NOT NULL", " NULL", 1)
	}
	if joinsKey {
		options = nullOptions.ReplaceAllString(options, "")
	}
	if e.To.ID != "" {
		comment = sqltarget.WithMark(comment, e.To.ID)
	}
	if comment != "" {
		options += " COMMENT '" + comment + "'"
	}
	from, to := mysqldb.Quote(e.From), mysqldb.Quote(e.To.Name)
	return "CHANGE COLUMN " + from + " " + to + " " + cmp.Or(typ, present) + collation + options + strings.ReplaceAll(check, from, to)
}
