// Package formula compiles and runs the expressions of rules. They have expr-lang's syntax and SQL's
// meaning: types are checked before any record is seen, numbers are exact and NULL propagates.
// Expr's own virtual machine offers none of the three, so its syntax tree is compiled to closures.
package formula

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// maxWork bounds the bytes that the formulas of one record may produce, intermediate values
// included. Each step of a loop counts too, so it bounds time as well as memory.
const maxWork = 128 << 20

var errTooLarge = fmt.Errorf("the rule makes more than %d MiB of values from one record; simplify it, or shorten the value", maxWork>>20)

// Scope is what a formula may refer to.
type Scope struct {
	Columns []wire.Column
	List    *Formula // if set, "item" and "index" range over this result of CompileList
	Clock   bool     // now() is allowed
}

// Formula is a compiled expression. It is safe for concurrent use, and its errors quote neither
// a record's values nor a key for hashing.
type Formula struct {
	Kind, Element wire.Kind // of the result; Kind is empty when that is always NULL
	Copy          int       // the column that is the result, unchanged, or -1
	Reads         []int     // the columns that it mentions
	PerItem       bool      // it mentions "item" or "index"

	term term
}

// Input is one record on its way through formulas. One goroutine uses it.
type Input struct {
	Values      []wire.Value // in the order of Scope.Columns
	Item, Index wire.Value

	work      int
	arguments []string     // a stack, which saves each call an allocation
	variables []wire.Value // by depth of nesting
}

// spend counts bytes against maxWork.
func (in *Input) spend(bytes int) error {
	in.work += bytes
	if in.work > maxWork {
		return errTooLarge
	}
	return nil
}

// Compile compiles a column's value. The kind of the column that it goes into, empty if unknown,
// decides only the form of a list and of a part of a JSON document.
func Compile(source string, scope Scope, into wire.Kind) (*Formula, error) {
	return build(source, scope, func(t term) (term, error) {
		switch {
		case t.dynamic && into != wire.JSON:
			return cast(t, wire.Text)
		case t.item != nil && into == wire.Array:
			return arrayOf(t), nil
		}
		return t, nil
	})
}

// CompileCondition compiles a formula whose result is true, false or NULL.
func CompileCondition(source string, scope Scope) (*Formula, error) {
	return build(source, scope, func(t term) (term, error) { return expect(t, wire.Bool) })
}

// CompileList compiles a formula for Items.
func CompileList(source string, scope Scope) (*Formula, error) { return build(source, scope, listOf) }

// CopyOf returns the formula that copies a column.
func CopyOf(columns []wire.Column, i int) *Formula {
	return &Formula{Kind: columns[i].Kind, Element: columns[i].Element, Copy: i, Reads: []int{i}, term: columnTerm(columns, i)}
}

func build(source string, scope Scope, finish func(term) (term, error)) (*Formula, error) {
	c := compiler{Scope: scope}
	t, err := c.source(source)
	if err != nil {
		return nil, err
	}
	t, err = finish(t)
	if err != nil {
		return nil, err
	}
	return &Formula{Kind: t.kind, Element: t.element, Copy: t.column - 1, Reads: c.reads, PerItem: c.perItem, term: t}, nil
}

// source compiles an expression. Text that is exactly a column's name means that column, even if it could be parsed otherwise.
func (c *compiler) source(source string) (term, error) {
	if strings.TrimSpace(source) == "" && c.columnIndex(source) < 0 {
		return term{}, errors.New(`is empty; give a column's name or an expression, or null`)
	}
	if t, ok := c.lookUp(source); ok {
		return t, nil
	}
	root, numbers, err := parse(source)
	if err != nil {
		return term{}, err
	}
	c.numbers = numbers
	return c.compile(root)
}

func (s Scope) columnIndex(name string) int {
	return slices.IndexFunc(s.Columns, func(c wire.Column) bool { return c.Name == name })
}

// Value evaluates the formula.
func (f *Formula) Value(in *Input) (wire.Value, error) {
	if f.Copy >= 0 {
		return in.Values[f.Copy], nil
	}
	return f.term.run(in)
}

// Items evaluates a result of CompileList. NULL has no items.
func (f *Formula) Items(in *Input) ([]wire.Value, error) {
	list, err := f.term.run(in)
	if err != nil || !list.Valid {
		return nil, err
	}
	return itemsOf(in, list.Text, *f.term.item)
}

// Normalize returns the same text for values that are equal in SQL, such as 1.0 and 1.00.
func Normalize(kind wire.Kind, text string) string {
	if kind == wire.Decimal {
		return normalizeNumber(text)
	}
	return text
}
