// Package mapping shows a rule as a grid with a line for each column, and turns the changes to a grid back into a rule.
// The rule stays the only definition: what a person has not changed keeps its exact text.
package mapping

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/tidings/tidings/internal/subscriber/rule/formula"
)

// Group is a heading in the list of functions.
type Group struct {
	Title     string
	Functions []Function
}

// Function is a step that a chain can take. It is written as a call of ID, unless it has an operator or Pairs.
type Function struct {
	ID, Title, Help string
	Params          []Param
	Pairs           bool // its two Params repeat, and it is written as a value map

	operator string
	reversed bool // the argument comes before the operator
}

// Param is a field of a function.
type Param struct {
	Label, Default           string
	Number, Optional, Secret bool
}

// FunctionByID finds one of the functions of Groups.
func FunctionByID(id string) (Function, bool) {
	for _, g := range Groups {
		if i := slices.IndexFunc(g.Functions, func(f Function) bool { return f.ID == id }); i >= 0 {
			return g.Functions[i], true
		}
	}
	return Function{}, false
}

// Param returns the field that takes a step's argument i.
func (f Function) Param(i int) Param { return f.Params[i%len(f.Params)] }

// Origin says where a column's value comes from.
type Origin string

// The origins.
const (
	LeftOut     Origin = ""
	FromColumn  Origin = "column"
	FromText    Origin = "text"
	FromNumber  Origin = "number"
	FromNull    Origin = "null"
	FromFormula Origin = "formula"
)

// Chain is an expression as the grid shows it.
type Chain struct {
	Origin Origin
	Value  string // the column's name, the constant or the formula
	Steps  []Step // only after a column
}

// Step is a function with its arguments, as they were typed.
type Step struct {
	Function string
	Args     []string
}

// Equal reports whether two chains are the same.
func (c Chain) Equal(other Chain) bool {
	sameStep := func(a, b Step) bool { return a.Function == b.Function && slices.Equal(a.Args, b.Args) }
	return c.Origin == other.Origin && c.Value == other.Value && slices.EqualFunc(c.Steps, other.Steps, sameStep)
}

func (c Chain) isCopy() bool { return c.Origin == FromColumn && len(c.Steps) == 0 }

// Valid reports whether each step is a known function with an argument for each of its fields.
func (c Chain) Valid() bool {
	return !slices.ContainsFunc(c.Steps, func(s Step) bool {
		f, known := FunctionByID(s.Function)
		if f.Pairs {
			return len(s.Args)%2 != 0
		}
		return !known || len(s.Args) != len(f.Params)
	})
}

// NotNumberError is what was typed in a field for a number, and is none.
type NotNumberError string

func (e NotNumberError) Error() string {
	return fmt.Sprintf("%q is not a number; write digits, as in 12 or -0.5", string(e))
}

var numberPattern = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)

// literal writes typed text so that it can never be read as code.
func literal(text string, number bool) (string, error) {
	if !number {
		return strconv.Quote(text), nil
	}
	if !numberPattern.MatchString(text) {
		return "", NotNumberError(text)
	}
	return text, nil
}

// Expression writes a Valid chain, for an entity with these columns. Its only error is a NotNumberError.
func (c Chain) Expression(columns []string) (expression string, err error) {
	switch c.Origin {
	case FromFormula:
		return c.Value, nil
	case FromNull:
		expression = "null"
	case FromText, FromNumber:
		expression, err = literal(c.Value, c.Origin == FromNumber)
	case FromColumn:
		if len(c.Steps) == 0 && slices.Contains(columns, c.Value) {
			return c.Value, nil
		}
		expression, err = c.calls()
	default:
		return "", nil
	}
	for slices.Contains(columns, expression) { // it would mean the column of that name
		expression = "(" + expression + ")"
	}
	return expression, err
}

func (c Chain) calls() (string, error) {
	expression := reference(c.Value)
	compound := false
	for _, s := range c.Steps {
		f, _ := FunctionByID(s.Function)
		args, err := f.literals(s.Args)
		if err != nil {
			return "", err
		}
		if compound && f.operator != "" {
			expression = "(" + expression + ")"
		}
		expression = f.write(expression, args)
		compound = f.operator != ""
	}
	return expression, nil
}

// literals leaves out the optional arguments at the end that are empty, and the pairs that are.
func (f Function) literals(typed []string) (args []string, err error) {
	for len(typed) > 0 && typed[len(typed)-1] == "" && f.Param(len(typed)-1).Optional {
		typed = typed[:len(typed)-1]
	}
	for i, text := range typed {
		if f.Pairs && text == "" && typed[i^1] == "" {
			continue
		}
		arg, err := literal(text, f.Param(i).Number)
		if err != nil {
			return nil, err
		}
		args = append(args, arg)
	}
	return args, nil
}

func (f Function) write(input string, args []string) string {
	switch {
	case f.Pairs:
		var pairs []string
		for pair := range slices.Chunk(args, 2) {
			pairs = append(pairs, pair[0]+": "+pair[1])
		}
		return "{" + strings.Join(pairs, ", ") + "}[" + input + "]"
	case f.reversed:
		return args[0] + " " + f.operator + " " + input
	case f.operator != "":
		return input + " " + f.operator + " " + args[0]
	}
	return f.ID + "(" + strings.Join(append([]string{input}, args...), ", ") + ")"
}

// reference writes a column's name for use inside an expression.
func reference(column string) string {
	syntax, err := formula.Parse(column)
	name, isName := syntax.Root.(*ast.IdentifierNode)
	if err != nil || !isName || name.Value != column || column == "item" || column == "index" {
		return "column(" + strconv.Quote(column) + ")"
	}
	return column
}
