package mapping

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
	"github.com/tidings/tidings/internal/target"
)

// Note is a problem of a line or of the whole rule.
type Note struct {
	Text   string // a phrase that the console translates, with a %s for each of Args
	Args   []string
	Blocks bool // the rule cannot run; otherwise some records may be parked
}

// Result is what a line makes of one record.
type Result struct {
	Before, After wire.Value // Before is set if the line starts from a column
	Failure       string
}

// Row is a checked line.
type Row struct {
	Line
	SourceType, TargetType string
	Required               bool
	Notes                  []Note
	Results                []Result // one for each record, in order
}

// Blocked reports whether the line keeps the rule from running.
func (r Row) Blocked() bool {
	return slices.ContainsFunc(r.Notes, func(n Note) bool { return n.Blocks })
}

// Report is a checked grid.
type Report struct {
	Rows  []Row
	Notes []Note // those that belong to no line
}

// Blocked reports whether the rule cannot run.
func (r Report) Blocked() bool { return len(r.Notes) > 0 || slices.ContainsFunc(r.Rows, Row.Blocked) }

// Trial is what a grid is checked with.
type Trial struct {
	Records [][]wire.Value                // in the order of the schema's columns
	Others  []config.Rule                 // the subscriber's other rules, which may fill columns of the same table
	Reveal  func(config.Rule) config.Rule // puts back the hidden keys of hmac
}

type checker struct {
	*Grid
	Trial
	table  target.Table
	scope  formula.Scope
	inputs []formula.Input
}

// Check compiles each line apart, so that one line's mistake hides no other's problems or results.
func (g *Grid) Check(trial Trial) Report {
	c := checker{Grid: g, Trial: trial, table: g.Table.Table}
	if g.Table.Follows {
		c.table = target.Table{Name: g.Table.Name, JSON: g.Table.JSON}
	}
	revealed := Grid{Def: trial.Reveal(g.Def), Schema: g.Schema}
	c.scope, _ = revealed.scope() // ruleNotes reports the error
	c.inputs = c.selectInputs(revealed.Def.Where)
	var report Report
	for _, l := range g.Lines {
		report.Rows = append(report.Rows, c.row(l))
	}
	if !report.Blocked() {
		report.Notes = c.ruleNotes()
	}
	return report
}

// selectInputs returns the records that the rule makes rows of. For a rule with "each", it takes each one's first item.
func (c *checker) selectInputs(condition string) (inputs []formula.Input) {
	where, err := formula.CompileCondition(cmp.Or(condition, "1 == 1"), c.scope)
	if err != nil {
		return nil
	}
	for _, values := range c.Records {
		in := formula.Input{Values: values}
		if c.scope.List != nil {
			items, err := c.scope.List.Items(&in)
			if err != nil || len(items) == 0 {
				continue
			}
			in.Item = items[0]
			in.Index = wire.Value{Text: "0", Valid: true}
		}
		matches, err := where.Value(&in)
		if err == nil && matches.Text == "true" {
			inputs = append(inputs, in)
		}
	}
	return inputs
}

func (c *checker) ruleNotes() []Note {
	if c.Table.Missing && !c.Def.Create {
		return []Note{{Blocks: true, Text: "The target has no table %s.", Args: []string{c.Table.Name}}}
	}
	if err := c.compileRule(); err != nil {
		return []Note{{Blocks: true, Text: "The mapping cannot run: %s", Args: []string{err.Error()}}}
	}
	return nil
}

func (c *checker) compileRule() error {
	def, err := c.Rule()
	if err != nil {
		return err
	}
	_, err = rule.CompilePlaced(c.Reveal(def), c.Schema, c.table, c.Table.Placement)
	return err
}

func (c *checker) row(l Line) Row {
	r := Row{Line: l, Required: l.Key || c.isRequired(l.Target)}
	into := columnNamed(c.Table.Columns, c.stored(l.Target))
	r.TargetType = into.Type
	if l.Chain.Origin == FromColumn {
		r.SourceType = columnNamed(c.Schema.Columns, l.Chain.Value).Type
	}
	if l.Chain.Origin == LeftOut {
		r.SourceType = columnNamed(c.Schema.Columns, l.Match).Type
		if r.Required {
			r.Notes = []Note{{Blocks: true, Text: "The target needs a value here. Choose a source column or a constant."}}
		}
		return r
	}
	checked, notes := c.compile(l)
	if notes != nil {
		r.Notes = notes
		return r
	}
	if c.Table.Follows && (r.TargetType == "" || !l.Chain.Equal(l.saved.Chain)) {
		r.TargetType = cmp.Or(checked.Type, string(checked.Kind))
	}
	r.Results = c.results(l, checked.Formula)
	r.Notes = slices.Concat(typeNotes(r, checked), c.resultNotes(r))
	return r
}

func columnNamed(columns []wire.Column, name string) wire.Column {
	if i := (wire.Schema{Columns: columns}).Index(name); i >= 0 {
		return columns[i]
	}
	return wire.Column{}
}

// isRequired reports whether the table needs a value that no other rule gives.
func (c *checker) isRequired(column string) bool {
	return slices.Contains(c.table.Required, c.stored(column)) && !slices.ContainsFunc(c.Others, func(other config.Rule) bool {
		named := slices.ContainsFunc(other.Columns, func(filled config.Column) bool { return filled.Name == column })
		return rule.TableName(other) == rule.TableName(c.Def) && (named || len(other.Columns) == 0)
	})
}

func (c *checker) compile(l Line) (checked rule.CheckedColumn, notes []Note) {
	if l.Target == "" {
		return checked, []Note{{Blocks: true, Text: "Name the target column."}}
	}
	twin := func(other Line) bool {
		return other.ID != l.ID && other.Target == l.Target && other.Chain.Origin != LeftOut
	}
	if slices.ContainsFunc(c.Lines, twin) {
		return checked, []Note{{Blocks: true, Text: "Another line fills this column too. Rename one, or leave it out."}}
	}
	expression, err := c.Expression(l)
	if typed, ok := errors.AsType[NotNumberError](err); ok {
		return checked, []Note{{Blocks: true, Text: "“%s” is not a number. Write digits, as in 12 or -0.5.", Args: []string{string(typed)}}}
	}
	column := c.Reveal(config.Rule{Columns: []config.Column{{Name: l.Target, Value: expression}}}).Columns[0]
	checked, err = rule.CheckColumn(column, c.scope, c.Schema, c.table)
	if err != nil {
		_, reason, _ := strings.Cut(err.Error(), "column "+rule.StoredName(c.table, l.Target)+": ")
		return checked, []Note{{Blocks: true, Text: "This cannot work: %s", Args: []string{cmp.Or(reason, err.Error())}}}
	}
	return checked, nil
}

func (c *checker) results(l Line, f *formula.Formula) []Result {
	from := -1
	if l.Chain.Origin == FromColumn {
		from = c.Schema.Index(l.Chain.Value)
	}
	results := make([]Result, len(c.inputs))
	for i := range c.inputs {
		in := &c.inputs[i] // the lines share a record's budget of work, as they do in a rule
		if from >= 0 {
			results[i].Before = in.Values[from]
		}
		after, err := f.Value(in)
		results[i].After = after
		if err != nil {
			results[i].Failure = err.Error()
		}
	}
	return results
}

func typeNotes(r Row, checked rule.CheckedColumn) (notes []Note) {
	types := []string{cmp.Or(checked.Type, string(checked.Kind)), r.TargetType}
	switch {
	case checked.OtherKind:
		notes = append(notes, Note{
			Blocks: r.Chain.isCopy(), Text: "%s does not go into %s. Add a function that changes the type.", Args: types,
		})
	case checked.Narrower:
		notes = append(notes, Note{Text: "%s may not fit %s. A record that does not fit is parked.", Args: types})
	}
	if r.Key && !r.Chain.isCopy() && !r.Chain.Equal(r.saved.Chain) {
		notes = append(notes, Note{Text: "This column identifies the row. Records that get the same key overwrite each other."})
	}
	return notes
}

// resultNotes reports the first record that would be parked because of this line.
func (c *checker) resultNotes(r Row) []Note {
	into := columnNamed(c.table.Columns, c.stored(r.Target))
	limit := 0
	if into.Kind == wire.Text && c.table.Engine != "sqlite" { // SQLite enforces no length
		limit = target.Length(into)
	}
	for _, result := range r.Results {
		length := utf8.RuneCountInString(strings.TrimRight(result.After.Text, " "))
		switch {
		case result.Failure != "":
			return []Note{{Text: "A function fails on a real record, which would be parked: %s", Args: []string{result.Failure}}}
		case !result.After.Valid && (r.Key || into.Name != "" && !into.Nullable):
			return []Note{{Text: "A real record gives NULL, which the target forbids. Add a default."}}
		case limit > 0 && length > limit:
			args := []string{strconv.Itoa(length), into.Type}
			return []Note{{Text: "A real record gives %s characters, which do not fit %s.", Args: args}}
		}
	}
	return nil
}
