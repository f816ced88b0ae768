package formula

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/tidings/tidings/client/wire"
)

var boolType = valueType{kind: wire.Bool}

func (c *compiler) unary(n *ast.UnaryNode) (term, error) {
	t, err := c.compile(n.Node)
	if err != nil {
		return term{}, err
	}
	if n.Operator == "-" || n.Operator == "+" {
		negated, err := arithmetic(n.Operator, constant(valueType{kind: wire.Int}, valid("0")), t)
		if err != nil || !negated.constant || !t.numeric() {
			return negated, prefixError(n.Operator, err)
		}
		v, _ := negated.run(nil)
		return numberLiteral(v.Text)
	}
	t, err = expect(t, wire.Bool)
	if err != nil {
		return term{}, fmt.Errorf("not %w, or put the whole comparison in brackets", err)
	}
	return negate(t)
}

func negate(t term) (term, error) {
	return strict(boolType, func(a []string) (string, error) { return boolText(a[0] != "true"), nil }, t)
}

func prefixError(operator string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %w", operator, err)
}

func (c *compiler) binary(n *ast.BinaryNode) (term, error) {
	if list, ok := n.Right.(*ast.ArrayNode); ok && n.Operator == "in" {
		terms, err := c.compileAll(append([]ast.Node{n.Left}, list.Nodes...)...)
		if err != nil {
			return term{}, err
		}
		t, err := inLiteralList(terms)
		return t, prefixError("in", err)
	}
	terms, err := c.compileAll(n.Left, n.Right)
	if err != nil {
		return term{}, err
	}
	t, err := operate(n.Operator, terms[0], terms[1])
	return t, prefixError(n.Operator, err)
}

func operate(operator string, a, b term) (term, error) {
	switch operator {
	case "and", "&&":
		return logic("false", a, b)
	case "or", "||":
		return logic("true", a, b)
	case "??":
		return coalesce([]term{a, b})
	case "==", "!=", "<", "<=", ">", ">=":
		return comparison(operator, a, b)
	case "in":
		return inList(a, b)
	case "contains", "startsWith", "endsWith", "matches":
		return textTests[operator].apply([]term{a, b})
	case "+":
		if a.kind == wire.Text || b.kind == wire.Text {
			return joinTexts.apply([]term{a, b})
		}
		if a.dynamic && b.dynamic {
			return term{}, errors.New("cannot tell whether parts of JSON are numbers or text; convert one with decimal() or string()")
		}
	case "..":
		return term{}, errors.New("is not part of rules; write 7 <= grade <= 9, or spell the list out")
	}
	return arithmetic(operator, a, b)
}

var joinTexts = function{params: kinds{wire.Text, wire.Text}, returns: wire.Text, run: func(a []string) (string, error) {
	return a[0] + a[1], checkSize(len(a[0]) + len(a[1]))
}}

var textTests = map[string]function{
	"contains":   textTest(strings.Contains),
	"startsWith": textTest(strings.HasPrefix),
	"endsWith":   textTest(strings.HasSuffix),
	"matches": {
		params: kinds{wire.Text, literal}, returns: wire.Bool,
		prepare: withPattern(func(p *regexp.Regexp, a []string) (string, error) {
			return boolText(p.MatchString(a[0])), nil
		}),
	},
}

func textTest(test func(s, part string) bool) function {
	return function{params: kinds{wire.Text, wire.Text}, returns: wire.Bool, run: func(a []string) (string, error) {
		return boolText(test(a[0], a[1])), nil
	}}
}

// logic is three-valued: the decisive value on either side wins, even against NULL.
func logic(decisive string, a, b term) (term, error) {
	a, errA := expect(a, wire.Bool)
	b, errB := expect(b, wire.Bool)
	if errA != nil || errB != nil {
		return term{}, errors.New("needs a condition on each side; compare the value, and join texts with +")
	}
	return term{valueType: boolType, run: func(in *Input) (wire.Value, error) {
		left, err := a.run(in)
		if err != nil || left.Text == decisive {
			return left, err
		}
		right, err := b.run(in)
		if err != nil || right.Text == decisive || left.Valid {
			return right, err
		}
		return null, nil
	}}, nil
}

func coalesce(terms []term) (term, error) {
	terms, result, err := unify(terms...)
	return term{valueType: result, run: func(in *Input) (wire.Value, error) {
		for i := range terms {
			if v, err := terms[i].run(in); err != nil || v.Valid {
				return v, err
			}
		}
		return null, nil
	}}, err
}

func isNull(t term, want bool) term {
	return term{valueType: boolType, run: func(in *Input) (wire.Value, error) {
		v, err := t.run(in)
		return valid(boolText(!v.Valid == want)), err
	}}
}

// comparison compiles ==, !=, <, <=, > and >=. "x == null" means SQL's IS NULL.
func comparison(operator string, a, b term) (term, error) {
	if operator == "==" || operator == "!=" {
		if b.kind == "" && b.constant {
			return isNull(a, operator == "=="), nil
		}
		if a.kind == "" && a.constant {
			return isNull(b, operator == "=="), nil
		}
	}
	terms, common, err := unify(a, b)
	if err != nil {
		return term{}, err
	}
	less, greater := operator[0] == '<' || operator == "!=", operator[0] == '>' || operator == "!="
	equal := operator == "==" || operator == "<=" || operator == ">="
	if less != greater && (common.kind == wire.JSON || common.kind == wire.Array || common.kind == wire.Other) {
		return term{}, errors.New("knows no order for these values; convert them with decimal() or string()")
	}
	compare := orderOf(common, less == greater)
	return strict(boolType, func(a []string) (string, error) {
		order, err := compare(a[0], a[1])
		return boolText(order < 0 && less || order == 0 && equal || order > 0 && greater), err
	}, terms...)
}

type order func(a, b string) (int, error)

// orderOf returns the comparison function for a type. If only equality matters, it also accepts
// invalid dates, such as 0000-00-00.
func orderOf(s valueType, equality bool) order {
	switch {
	case s.numeric():
		return compareNumbers
	case layouts[s.kind] != "":
		return func(a, b string) (int, error) {
			order, err := compareTimes(s.kind, a, b)
			if err != nil && equality {
				return strings.Compare(a, b), nil
			}
			return order, err
		}
	case s.kind == wire.Bytes:
		return func(a, b string) (int, error) { return strings.Compare(decodeBytes(a), decodeBytes(b)), nil }
	case s.kind == wire.JSON:
		return compareJSON
	}
	return func(a, b string) (int, error) { return strings.Compare(a, b), nil }
}

// inLiteralList compiles "x in [a, b]". The first term is x, and the others are the list's items.
func inLiteralList(terms []term) (term, error) {
	terms, common, err := unify(terms...)
	compare := orderOf(common, true)
	return term{valueType: boolType, run: func(in *Input) (wire.Value, error) {
		values, err := runAll(in, terms)
		if err != nil {
			return null, err
		}
		return search(values[0], values[1:], compare)
	}}, err
}

func inList(sought, list term) (term, error) {
	list, err := listOf(list)
	if err != nil {
		return term{}, err
	}
	terms, common, err := unify(sought, term{valueType: *list.item, run: func(in *Input) (wire.Value, error) {
		return in.variables[len(in.variables)-1], nil
	}})
	compare := orderOf(common, true)
	return list.then(boolType, func(in *Input, text string) (wire.Value, error) {
		v, err := terms[0].run(in)
		if err != nil {
			return null, err
		}
		items, err := itemsOf(in, text, *list.item)
		if err != nil {
			return null, err
		}
		for i := range items { // convert each item to the common type
			in.variables = append(in.variables, items[i])
			items[i], err = terms[1].run(in)
			in.variables = in.variables[:len(in.variables)-1]
			if err != nil {
				return null, err
			}
		}
		return search(v, items, compare)
	}), err
}

// search is SQL's IN: true on a match, NULL if a NULL might have matched, and otherwise false.
func search(sought wire.Value, items []wire.Value, compare order) (wire.Value, error) {
	for _, item := range items {
		if item.Valid && sought.Valid {
			if order, err := compare(sought.Text, item.Text); err != nil || order == 0 {
				return valid("true"), err
			}
		}
	}
	if len(items) > 0 && !sought.Valid || slices.Contains(items, null) {
		return null, nil
	}
	return valid("false"), nil
}

func runAll(in *Input, terms []term) ([]wire.Value, error) {
	values := make([]wire.Value, len(terms))
	for i := range terms {
		var err error
		values[i], err = terms[i].run(in)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}
