package formula

import "github.com/expr-lang/expr/ast"

// Syntax is a parsed expression, for code that shows or edits one.
type Syntax struct {
	Root    ast.Node
	numbers map[int]string
}

// Parse parses an expression without checking its names or types.
func Parse(source string) (Syntax, error) {
	root, numbers, err := parse(source)
	return Syntax{Root: root, numbers: numbers}, err
}

// Number returns a numeric literal as it is written, with its minus sign.
func (s Syntax) Number(node ast.Node) (text string, ok bool) {
	sign := ""
	if negated, isUnary := node.(*ast.UnaryNode); isUnary && negated.Operator == "-" {
		sign = "-"
		node = negated.Node
	}
	if _, isNumber := node.(*ast.IntegerNode); !isNumber {
		return "", false
	}
	return sign + s.numbers[node.Location().From], true
}

// Text returns the value of a literal in quotes.
func (s Syntax) Text(node ast.Node) (text string, ok bool) {
	quoted, isText := node.(*ast.StringNode)
	if !isText || s.numbers[node.Location().From] != "" { // the parser makes text of a number that is an object's key
		return "", false
	}
	return quoted.Value, true
}

// Call returns the name and the arguments of a function call, and no name for any other node.
func (Syntax) Call(node ast.Node) (name string, arguments []ast.Node) { return callOf(node) }
