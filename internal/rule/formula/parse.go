package formula

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"
)

// parse returns the syntax tree, and the text of each number by its place. The parser would squeeze
// numbers into int64 and float64, so it is shown a zero in place of each.
func parse(source string) (ast.Node, map[int]string, error) {
	tokens, err := lexer.Lex(file.NewSource(source))
	if err != nil {
		return nil, nil, syntaxError(source, err)
	}
	runes, numbers := []rune(source), map[int]string{}
	for _, t := range tokens {
		if t.Kind == lexer.Number {
			numbers[t.From] = t.Value
			copy(runes[t.From:t.To], []rune("0"+strings.Repeat(" ", t.To-t.From-1)))
		}
	}
	tree, err := parser.Parse(string(runes))
	if err != nil {
		return nil, nil, syntaxError(source, err)
	}
	return tree.Node, numbers, nil
}

// syntaxError leaves out the parser's words, which quote the source, where they might show a key.
func syntaxError(source string, err error) error {
	const remedy = `write text in quotes, an odd name as column("its name"), equality as ==, and "and", "or" and "not" in lower case`
	var at *file.Error
	switch {
	case !errors.As(err, &at):
		return errors.New("is not an expression; " + remedy)
	case strings.Contains(strings.ToLower(source), keyedHash):
		return fmt.Errorf("syntax error at character %d; put the key in quotes and keep quotes and backslashes out of it, %s", at.From+1, remedy)
	}
	return fmt.Errorf("syntax error at character %d: %s; %s", at.From+1, at.Message, remedy)
}

// SplitAtKeys cuts an expression around the keys that it passes to hmac, so that joining the pieces
// with a placeholder hides them. The quotes stay. An expression without a key is one piece, and one
// that names hmac but cannot be parsed is hidden whole.
func SplitAtKeys(source string) []string {
	if !strings.Contains(source, keyedHash) {
		return []string{source}
	}
	root, _, err := parse(source)
	if err != nil {
		return []string{"", ""}
	}
	var keys keyFinder
	ast.Walk(&root, &keys)
	slices.SortFunc(keys, func(a, b file.Location) int { return a.From - b.From })
	var pieces []string
	runes, from := []rune(source), 0
	for _, key := range slices.Compact(keys) {
		pieces, from = append(pieces, string(runes[from:key.From+1])), key.To-1
	}
	return append(pieces, string(runes[from:]))
}

type keyFinder []file.Location

func (f *keyFinder) Visit(node *ast.Node) {
	if name, arguments := callOf(*node); name == keyedHash && len(arguments) > 1 {
		if key, ok := arguments[1].(*ast.StringNode); ok {
			*f = append(*f, key.Location())
		}
	}
}

// callOf returns the name and the arguments of a function call, and no name for any other node.
func callOf(node ast.Node) (string, []ast.Node) {
	switch n := node.(type) {
	case *ast.BuiltinNode:
		return n.Name, n.Arguments
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
			return callee.Value, n.Arguments
		}
	}
	return "", nil
}
