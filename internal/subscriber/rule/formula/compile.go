package formula

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"

	"github.com/tidings/tidings/client/wire"
)

// maxSteps bounds the nodes compiled. The parser's own limit counts a node once, although a < b < c
// and a ?: b use one twice.
const maxSteps = 50_000

// compiler turns one expression's syntax tree into a term.
type compiler struct {
	Scope
	numbers   map[int]string
	variables []variable // those in scope, outermost first
	reads     []int
	perItem   bool
	steps     int
}

type variable struct {
	name string
	valueType
}

func (c *compiler) compile(node ast.Node) (term, error) {
	c.steps++
	if c.steps > maxSteps {
		return term{}, errors.New("is too large; give its repeated parts a name with let")
	}
	if name, arguments := callOf(node); name != "" {
		return c.call(name, arguments)
	}
	switch n := node.(type) {
	case *ast.NilNode:
		return constant(valueType{}, null), nil
	case *ast.BoolNode:
		return constant(valueType{kind: wire.Bool}, valid(boolText(n.Value))), nil
	case *ast.IntegerNode:
		return numberLiteral(c.numbers[n.Location().From])
	case *ast.StringNode:
		if number, ok := c.numbers[n.Location().From]; ok { // a number as the key of an object
			n.Value = number
		}
		if !utf8.ValidString(n.Value) {
			return term{}, errors.New(`has text that is not UTF-8; write bytes as b"..."`)
		}
		return constant(valueType{kind: wire.Text}, valid(n.Value)), nil
	case *ast.BytesNode:
		return constant(valueType{kind: wire.Bytes}, valid(encodeBytes(string(n.Value)))), nil
	case *ast.IdentifierNode:
		return c.name(n.Value)
	case *ast.PointerNode:
		return c.name("#" + n.Name)
	case *ast.UnaryNode:
		return c.unary(n)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ConditionalNode:
		return c.conditional(n)
	case *ast.VariableDeclaratorNode:
		return c.let(n)
	case *ast.ChainNode:
		return c.compile(n.Node)
	case *ast.PredicateNode:
		return c.compile(n.Node)
	case *ast.MemberNode:
		return c.member(n)
	case *ast.ArrayNode:
		return c.list(n)
	case *ast.MapNode:
		return c.object(n)
	case *ast.SliceNode:
		return term{}, errors.New("rules have no slices; use substr(), left() or right()")
	}
	return term{}, errors.New("rules have no methods and no sequences; write one expression, and call functions as upper(name)")
}

func (c *compiler) compileAll(nodes ...ast.Node) ([]term, error) {
	terms := make([]term, len(nodes))
	for i, n := range nodes {
		var err error
		terms[i], err = c.compile(n)
		if err != nil {
			return nil, err
		}
	}
	return terms, nil
}

func (c *compiler) name(name string) (term, error) {
	if t, ok := c.lookUp(name); ok {
		return c.unpadded(t)
	}
	switch lower := strings.ToLower(name); lower {
	case "null":
		return constant(valueType{}, null), nil
	case "true", "false": // spreadsheets save them in upper case
		return constant(boolType, valid(lower)), nil
	}
	return term{}, c.unknown(name)
}

func (c *compiler) lookUp(name string) (term, bool) {
	for depth, v := range slices.Backward(c.variables) {
		if v.name == name {
			return term{valueType: v.valueType, run: func(in *Input) (wire.Value, error) { return in.variables[depth], nil }}, true
		}
	}
	switch {
	case c.List != nil && name == "item":
		c.perItem = true
		c.reads = append(c.reads, c.List.Reads...)
		return term{valueType: *c.List.term.item, run: func(in *Input) (wire.Value, error) { return in.Item, nil }}, true
	case c.List != nil && name == "index":
		c.perItem = true
		return term{valueType: valueType{kind: wire.Int}, run: func(in *Input) (wire.Value, error) { return in.Index, nil }}, true
	}
	return c.columnNamed(name)
}

func (c *compiler) columnNamed(name string) (term, bool) {
	i := c.columnIndex(name)
	if i < 0 {
		return term{}, false
	}
	c.reads = append(c.reads, i)
	return columnTerm(c.Columns, i), true
}

// unpadded drops the spaces that fill PostgreSQL's char(n), as PostgreSQL's own expressions do.
func (c *compiler) unpadded(t term) (term, error) {
	if t.kind != wire.Text || t.column == 0 || !strings.HasPrefix(c.Columns[t.column-1].Type, "character(") {
		return t, nil
	}
	return strict(t.valueType, func(a []string) (string, error) { return strings.TrimRight(a[0], " "), nil }, t)
}

// UnknownColumnError is a name that is none of the entity's columns.
type UnknownColumnError struct {
	error
	Name string
}

func (c *compiler) unknown(name string) error {
	if c.Clock {
		return c.explainUnknown(name)
	}
	return &UnknownColumnError{error: c.explainUnknown(name), Name: name}
}

func (c *compiler) explainUnknown(name string) error {
	i := slices.IndexFunc(c.Columns, func(c wire.Column) bool { return Fold(c.Name) == Fold(name) })
	switch {
	case i >= 0:
		return fmt.Errorf("the entity has no column %q; write %q", name, c.Columns[i].Name)
	case c.Clock:
		return fmt.Errorf("%q is unknown, because a removed record has no columns; use a constant or now()", name)
	case name == "item" || name == "index":
		return fmt.Errorf(`%q is known only in the columns of a rule with "each"`, name)
	}
	return fmt.Errorf(`the entity has no column %q; `+
		`use one that the hub publishes, or for a constant write '"%[1]s"' with both kinds of quotes`, name)
}

var separators = strings.NewReplacer("_", "", " ", "", "-", "")

// Fold lowers a name's case and drops its separators, so that similar names compare equal.
// bind compiles a node as a function of one more variable. finish checks or converts the result.
func Fold(name string) string { return strings.ToLower(separators.Replace(name)) }

func (c *compiler) conditional(n *ast.ConditionalNode) (term, error) {
	terms, err := c.compileAll(n.Cond, n.Exp1, n.Exp2)
	if err != nil {
		return term{}, err
	}
	condition, err := expect(terms[0], wire.Bool)
	if err != nil {
		return term{}, fmt.Errorf("a condition %w", err)
	}
	branches, result, err := unify(terms[1:]...)
	if err != nil {
		return term{}, fmt.Errorf("a choice %w", err)
	}
	return term{valueType: result, run: func(in *Input) (wire.Value, error) {
		v, err := condition.run(in)
		switch {
		case err != nil:
			return null, err
		case v.Text == "true":
			return branches[0].run(in)
		}
		return branches[1].run(in)
	}}, nil
}

func (c *compiler) let(n *ast.VariableDeclaratorNode) (term, error) {
	value, err := c.compile(n.Value)
	if err != nil {
		return term{}, err
	}
	result, body, err := c.bind(variable{name: n.Name, valueType: value.valueType}, n.Expr, func(t term) (term, error) { return t, nil })
	return term{valueType: result, run: func(in *Input) (wire.Value, error) {
		v, err := value.run(in)
		if err != nil {
			return null, err
		}
		return body(in, v)
	}}, err
}

// bind compiles a node as a function of one more variable.
func (c *compiler) bind(v variable, node ast.Node, finish func(term) (term, error)) (valueType, lambda, error) {
	depth := len(c.variables)
	c.variables = append(c.variables, v)
	body, err := c.compile(node)
	c.variables = c.variables[:depth]
	if err != nil {
		return valueType{}, nil, err
	}
	body, err = finish(body)
	if err != nil {
		return valueType{}, nil, err
	}
	return body.valueType, func(in *Input, value wire.Value) (wire.Value, error) {
		in.variables = append(in.variables[:depth], value)
		return body.run(in)
	}, nil
}

// lambda evaluates an expression with a value for its innermost variable.
type lambda func(in *Input, value wire.Value) (wire.Value, error)
