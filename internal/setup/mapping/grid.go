package mapping

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Entry is what a person can change on a line.
type Entry struct {
	Target, Meaning string
	Chain           Chain
}

func (e Entry) equal(other Entry) bool {
	return e.Target == other.Target && e.Meaning == other.Meaning && e.Chain.Equal(other.Chain)
}

// Line is one column of the target, or a column of the source that could become one.
type Line struct {
	Entry
	ID    string // safe in an address and as an element's id; the same whenever the same rule is opened
	Key   bool   // it identifies the row
	Match string // the source column with a matching name, if there is exactly one

	saved      Entry
	expression string // saved's exact text
	position   int    // among the rule's columns from 1, or 0
}

// Changed reports whether the line differs from the rule that was opened.
func (l Line) Changed() bool { return !l.equal(l.saved) }

// Grid is one rule, with the changes that are not saved yet.
type Grid struct {
	Lines  []Line
	Def    config.Rule // as it was opened
	Schema wire.Schema
	Table  writer.Destination

	columns []string // of the source, which a chain can start from
	key     []string // the ids of the key's lines, in its order
}

// Open lays a rule out.
func Open(def config.Rule, schema wire.Schema, table writer.Destination) *Grid {
	g := &Grid{Def: def, Schema: schema, Table: table}
	for _, c := range schema.Columns {
		if def.Each == "" || c.Name != "item" && c.Name != "index" {
			g.columns = append(g.columns, c.Name)
		}
	}
	for i, c := range g.savedColumns() {
		entry := Entry{Target: c.Name, Meaning: c.Description, Chain: ParseChain(c.Value, g.columns)}
		g.add("t", Line{Entry: entry, expression: c.Value, position: i + 1})
	}
	if table.Follows {
		for _, name := range g.Unused() {
			g.add("s", Line{Entry: Entry{Target: name}})
		}
	} else {
		g.addTableColumns()
	}
	g.findKey()
	return g
}

// savedColumns spells out the columns of a rule that names none.
func (g *Grid) savedColumns() []config.Column {
	if len(g.Def.Columns) > 0 {
		return g.Def.Columns
	}
	var columns []config.Column
	for _, c := range g.Schema.Columns {
		name, placed := g.Table.Placement.Into[c.Name]
		if !placed {
			name = c.Name
		}
		if name != "" && !slices.Contains(g.Table.Generated, c.Name) {
			columns = append(columns, config.Column{Name: name, Value: c.Name})
		}
	}
	return columns
}

func (g *Grid) add(prefix string, l Line) {
	l.ID = prefix + "-" + url.QueryEscape(l.Target)
	l.saved = l.Entry
	l.Match = g.match(l.Target)
	g.Lines = append(g.Lines, l)
}

func (g *Grid) match(target string) string {
	if slices.Contains(g.columns, target) {
		return target
	}
	folded := formula.Fold(target)
	similar := slices.DeleteFunc(slices.Clone(g.columns), func(name string) bool { return formula.Fold(name) != folded })
	if len(similar) != 1 {
		return ""
	}
	return similar[0]
}

// addTableColumns gives each column of the table a line, in the table's order.
func (g *Grid) addTableColumns() {
	mapped := map[string]bool{}
	for _, l := range g.Lines {
		mapped[g.stored(l.Target)] = true
	}
	for _, c := range g.Table.Columns {
		if !mapped[c.Name] {
			g.add("t", Line{Entry: Entry{Target: c.Name}})
		}
	}
	rank := map[string]int{}
	for _, l := range g.Lines {
		rank[l.ID] = wire.Schema{Columns: g.Table.Columns}.Index(g.stored(l.Target))
	}
	slices.SortStableFunc(g.Lines, func(a, b Line) int { return cmp.Compare(rank[a.ID], rank[b.ID]) })
}

func (g *Grid) stored(name string) string { return rule.StoredName(g.Table.Table, name) }

func (g *Grid) findKey() {
	names := g.Def.Key
	isKey := func(l Line, name string) bool { return g.stored(l.Target) == g.stored(name) }
	switch {
	case len(names) > 0:
	case !g.Table.Follows:
		names = g.Table.Key
	default:
		names = g.Schema.Key
		isKey = func(l Line, name string) bool { return l.Chain.isCopy() && l.Chain.Value == name }
	}
	for _, name := range names {
		if i := slices.IndexFunc(g.Lines, func(l Line) bool { return isKey(l, name) }); i >= 0 {
			g.Lines[i].Key = true
			g.key = append(g.key, g.Lines[i].ID)
		}
	}
}

// Columns returns the names of the source columns that a chain can start from.
func (g *Grid) Columns() []string { return g.columns }

// Unused returns the source columns that no line reads.
func (g *Grid) Unused() []string {
	used := map[string]bool{}
	scope, _ := g.scope() // Check reports the error
	for _, l := range g.Lines {
		if l.Chain.Origin == FromColumn {
			used[l.Chain.Value] = true
		}
		if l.Chain.Origin != FromFormula {
			continue
		}
		// A hidden key of hmac would not compile.
		expression := formula.ReplaceKeys(l.Chain.Value, func(string) string { return "any key that is long enough" })
		f, err := formula.Compile(expression, scope, "")
		if err != nil {
			continue
		}
		for _, i := range f.Reads {
			used[g.Schema.Columns[i].Name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(g.columns), func(name string) bool { return used[name] })
}

func (g *Grid) scope() (scope formula.Scope, err error) {
	scope.Columns = g.Schema.Columns
	if g.Def.Each != "" {
		scope.List, err = formula.CompileList(g.Def.Each, scope)
	}
	return scope, err
}

// Line returns the line with an id, or nil.
func (g *Grid) Line(id string) *Line {
	i := slices.IndexFunc(g.Lines, func(l Line) bool { return l.ID == id })
	if i < 0 {
		return nil
	}
	return &g.Lines[i]
}

// AddLine adds a line for a column that the source lacks, and returns its id.
func (g *Grid) AddLine() string {
	for n := len(g.Lines); ; n++ {
		id := fmt.Sprintf("n-%04d", n)
		if g.Line(id) == nil {
			g.Lines = append(g.Lines, Line{ID: id, Entry: Entry{Chain: Chain{Origin: FromText}}})
			return id
		}
	}
}

// FillMatches gives each line that is left out the source column of a matching name.
func (g *Grid) FillMatches() {
	for i, l := range g.Lines {
		if l.Chain.Origin == LeftOut && l.Match != "" {
			g.Lines[i].Chain = Chain{Origin: FromColumn, Value: l.Match}
		}
	}
}

// Edits are the changed lines by id. Since they hold nothing else, what someone else saves on other lines meanwhile is kept.
type Edits map[string]Entry

// Edits returns the changes that are not saved.
func (g *Grid) Edits() Edits {
	edits := Edits{}
	for _, l := range g.Lines {
		if l.Changed() {
			edits[l.ID] = l.Entry
		}
	}
	return edits
}

// Apply makes the changes that Edits has returned.
func (g *Grid) Apply(edits Edits) error {
	for _, id := range slices.Sorted(maps.Keys(edits)) {
		if !edits[id].Chain.Valid() {
			return errors.New("a line has an unknown function, or the wrong number of arguments")
		}
		if g.Line(id) == nil {
			g.Lines = append(g.Lines, Line{ID: id})
		}
		g.Line(id).Entry = edits[id]
	}
	return nil
}

// Expression returns a line's expression, which is the rule's own text unless the chain was changed.
func (g *Grid) Expression(l Line) (string, error) {
	if l.Chain.Equal(l.saved.Chain) {
		return l.expression, nil
	}
	return l.Chain.Expression(g.columns)
}

// ErrNoColumns refuses a grid whose lines are all left out. As a rule, it would mean every column.
var ErrNoColumns = errors.New("every column is left out; give the key's columns a source")

// Rule returns the rule with the changes. Its columns keep their order, and new ones follow.
func (g *Grid) Rule() (config.Rule, error) {
	def := g.Def
	if len(g.Edits()) == 0 {
		return def, nil
	}
	lines := slices.DeleteFunc(slices.Clone(g.Lines), func(l Line) bool { return l.Chain.Origin == LeftOut })
	if len(lines) == 0 {
		return def, ErrNoColumns
	}
	last := len(g.Lines) + 1
	slices.SortStableFunc(lines, func(a, b Line) int { return cmp.Compare(cmp.Or(a.position, last), cmp.Or(b.position, last)) })
	def.Columns = nil
	for _, l := range lines {
		expression, err := g.Expression(l)
		if err != nil {
			return def, fmt.Errorf("column %s: %w", l.Target, err)
		}
		def.Columns = append(def.Columns, config.Column{Name: l.Target, Value: expression, Description: l.Meaning})
	}
	def.Key = g.ruleKey()
	return def, nil
}

// ruleKey keeps the key on its lines when they are renamed, or are no longer plain copies of the entity's key.
func (g *Grid) ruleKey() []string {
	if !g.Table.Follows {
		return g.Def.Key
	}
	var key []string
	implied := len(g.Def.Key) == 0
	for _, id := range g.key {
		l := g.Line(id)
		key = append(key, l.Target)
		implied = implied && l.Chain.Equal(l.saved.Chain)
	}
	if implied || len(key) < cmp.Or(len(g.Def.Key), len(g.Schema.Key)) {
		return g.Def.Key
	}
	return key
}
