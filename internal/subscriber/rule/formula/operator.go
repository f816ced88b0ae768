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

var truth = shape{kind: wire.Bool}

func (c *compiler) unary(n *ast.UnaryNode) (term, error) {
	t, err := c.compile(n.Node)
	if err != nil {
		return term{}, err
	}
	if n.Operator == "-" || n.Operator == "+" {
		negated, err := arithmetic(n.Operator, constant(shape{kind: wire.Int}, valid("0")), t)
		if err != nil || !negated.constant || !t.numeric() {
			return negated, blame(n.Operator, err)
		}
		v, _ := negated.run(nil)
		return numberLiteral(v.Text)
	}
	if t, err = expect(t, wire.Bool); err != nil {
		return term{}, fmt.Errorf("not %w, or put the whole comparison in brackets", err)
	}
	return negate(t)
}

func negate(t term) (term, error) {
	return strict(truth, func(a []string) (string, error) { return boolText(a[0] != "true"), nil }, t)
}

func blame(operator string, err error) error {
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
		t, err := among(terms)
		return t, blame("in", err)
	}
	terms, err := c.compileAll(n.Left, n.Right)
	if err != nil {
		return term{}, err
	}
	t, err := operate(n.Operator, terms[0], terms[1])
	return t, blame(n.Operator, err)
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
		if a.loose && b.loose {
			return term{}, errors.New("cannot tell whether parts of JSON are numbers or text; convert one with decimal() or string()")
		}
	case "..":
		return term{}, errors.New("is not part of rules; write 7 <= grade <= 9, or spell the list out")
	}
	return arithmetic(operator, a, b)
}

var joinTexts = function{takes: kinds{wire.Text, wire.Text}, gives: wire.Text, run: func(a []string) (string, error) {
	return a[0] + a[1], fits(len(a[0]) + len(a[1]))
}}

var textTests = map[string]function{
	"contains":   textTest(strings.Contains),
	"startsWith": textTest(strings.HasPrefix),
	"endsWith":   textTest(strings.HasSuffix),
	"matches": {takes: kinds{wire.Text, literal}, gives: wire.Bool, prepare: withPattern(func(p *regexp.Regexp, a []string) (string, error) {
		return boolText(p.MatchString(a[0])), nil
	})},
}

func textTest(test func(s, part string) bool) function {
	return function{takes: kinds{wire.Text, wire.Text}, gives: wire.Bool, run: func(a []string) (string, error) {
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
	return term{shape: truth, run: func(in *Input) (wire.Value, error) {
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
	return term{shape: result, run: func(in *Input) (wire.Value, error) {
		for i := range terms {
			if v, err := terms[i].run(in); err != nil || v.Valid {
				return v, err
			}
		}
		return null, nil
	}}, err
}

func isNull(t term, want bool) term {
	return term{shape: truth, run: func(in *Input) (wire.Value, error) {
		v, err := t.run(in)
		return valid(boolText(!v.Valid == want)), err
	}}
}

// comparison takes "x == null" for the test that its writer means, which SQL spells IS NULL.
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
	return strict(truth, func(a []string) (string, error) {
		order, err := compare(a[0], a[1])
		return boolText(order < 0 && less || order == 0 && equal || order > 0 && greater), err
	}, terms...)
}

type order func(a, b string) (int, error)

// orderOf compares the values of a shape. If only equality matters, it also takes dates that have
// no place in time, such as 0000-00-00.
func orderOf(s shape, equality bool) order {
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

// among is IN over a list that the expression spells out; the first term is the value sought.
func among(terms []term) (term, error) {
	terms, common, err := unify(terms...)
	compare := orderOf(common, true)
	return term{shape: truth, run: func(in *Input) (wire.Value, error) {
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
	terms, common, err := unify(sought, term{shape: *list.item, run: func(in *Input) (wire.Value, error) {
		return in.variables[len(in.variables)-1], nil
	}})
	compare := orderOf(common, true)
	return list.then(truth, func(in *Input, text string) (wire.Value, error) {
		v, err := terms[0].run(in)
		if err != nil {
			return null, err
		}
		items, err := itemsOf(in, text, *list.item)
		for i := 0; i < len(items) && err == nil; i++ {
			in.variables = append(in.variables, items[i])
			items[i], err = terms[1].run(in)
			in.variables = in.variables[:len(in.variables)-1]
		}
		if err != nil {
			return null, err
		}
		return search(v, items, compare)
	}), err
}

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
		if values[i], err = terms[i].run(in); err != nil {
			return nil, err
		}
	}
	return values, nil
}
