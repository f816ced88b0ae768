package formula

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"
)

// parse returns the syntax tree, and the text of each number by its offset in the source. The parser would
// round numbers to int64 or float64, so each is replaced by a zero before parsing.
func parse(source string) (ast.Node, map[int]string, error) {
	tokens, err := lexer.Lex(file.NewSource(source))
	if err != nil {
		return nil, nil, syntaxError(source, err)
	}
	runes, numbers := []rune(source), map[int]string{}
	if err := checkPitfalls(runes, tokens); err != nil {
		return nil, nil, err
	}
	for _, t := range tokens {
		if t.Kind == lexer.Number {
			numbers[t.To-1] = t.Value
			copy(runes[t.From:t.To], []rune(strings.Repeat(" ", t.To-t.From-1)+"0"))
		}
	}
	tree, err := parser.Parse(string(runes))
	if err != nil {
		return nil, nil, syntaxError(source, err)
	}
	return tree.Node, numbers, nil
}

var (
	bareDate  = regexp.MustCompile(`\b\d{4}(-\d\d?-|/\d\d?/)\d\d?\b`)
	fullWidth = regexp.MustCompile(`[！-／：-＠［-｀｛-～“”‘’。、【】]`)
	nullKey   = regexp.MustCompile(`[{,]\s*(null|nil|NULL)\s*:`)
)

// checkPitfalls refuses expressions that parse, but almost surely do not mean what their author intended.
func checkPitfalls(source []rune, tokens []lexer.Token) error {
	unquoted := slices.Clone(source)
	for _, t := range tokens {
		if t.Kind == lexer.String || t.Kind == lexer.Bytes {
			clear(unquoted[t.From:t.To])
		}
	}
	switch code := string(unquoted); {
	case strings.Contains(code, "//"):
		return errors.New("would ignore all after //; divide as in trunc(a / b), and write a comment as /* this */")
	case bareDate.MatchString(code):
		return errors.New(`would take a date for arithmetic; put it in quotes, as in '"2024-12-25"'`)
	case nullKey.MatchString(code):
		return errors.New(`has null for a key, which matches nothing; write x == null ? "none" : {...}[x]`)
	}
	return nil
}

// syntaxError explains a parse error. The parser's message quotes the source, so it is left out if that might reveal an hmac key.
func syntaxError(source string, err error) error {
	const remedy = `write text in quotes, an odd name as column("its name"), equality as ==, <> as !=, IS NULL as == null, ` +
		`CASE as a ? b : c, and "and", "or" and "not" in lower case`
	var at *file.Error
	switch {
	case !errors.As(err, &at):
		return errors.New("is not an expression; " + remedy)
	case fullWidth.MatchString(at.Message):
		return fmt.Errorf("syntax error at character %d: %s is a full-width character; type it again with the input method off",
			at.From+1, fullWidth.FindString(at.Message))
	case strings.Contains(strings.ToLower(source), keyedHash):
		return fmt.Errorf("syntax error at character %d; put the key in quotes and keep quotes and backslashes out of it, %s",
			at.From+1, remedy)
	}
	return fmt.Errorf("syntax error at character %d: %s; %s", at.From+1, at.Message, remedy)
}

// ReplaceKeys returns an expression with other text in place of each key that it passes to hmac.
// One that names hmac but cannot be parsed is replaced whole.
func ReplaceKeys(source string, replace func(key string) string) string {
	if !strings.Contains(source, keyedHash) {
		return source
	}
	root, _, err := parse(source)
	if err != nil {
		return replace(source)
	}
	var keys keyFinder
	ast.Walk(&root, &keys)
	slices.SortFunc(keys, func(a, b *ast.StringNode) int { return a.Location().From - b.Location().From })
	var replaced strings.Builder
	runes, from := []rune(source), 0
	for _, key := range slices.Compact(keys) {
		replaced.WriteString(string(runes[from:key.Location().From+1]) + replace(key.Value))
		from = key.Location().To - 1
	}
	return replaced.String() + string(runes[from:])
}

type keyFinder []*ast.StringNode

func (f *keyFinder) Visit(node *ast.Node) {
	if name, arguments := callOf(*node); name == keyedHash && isQuoted(arguments, 1) {
		*f = append(*f, arguments[1].(*ast.StringNode))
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
