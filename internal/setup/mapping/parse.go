package mapping

import (
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/tidings/tidings/internal/subscriber/rule/formula"
)

// ParseChain reads an expression on an entity with these columns. One that is no simple chain comes back whole, as a formula.
func ParseChain(expression string, columns []string) Chain {
	if slices.Contains(columns, expression) {
		return Chain{Origin: FromColumn, Value: expression}
	}
	whole := Chain{Origin: FromFormula, Value: expression}
	syntax, err := formula.Parse(expression)
	if err != nil {
		return whole
	}
	p := parser{Syntax: syntax, columns: columns}
	if constant, ok := p.constant(syntax.Root); ok {
		return constant
	}
	var steps []Step
	for node := syntax.Root; node != nil; {
		if name, ok := p.column(node); ok {
			slices.Reverse(steps)
			return Chain{Origin: FromColumn, Value: name, Steps: steps}
		}
		var step Step
		step, node = p.step(node)
		steps = append(steps, step)
	}
	return whole
}

type parser struct {
	formula.Syntax
	columns []string
}

func (p parser) constant(node ast.Node) (Chain, bool) {
	if text, ok := p.argument(node, Param{}); ok {
		return Chain{Origin: FromText, Value: text}, true
	}
	if number, ok := p.argument(node, Param{Number: true}); ok {
		return Chain{Origin: FromNumber, Value: number}, true
	}
	name, isName := node.(*ast.IdentifierNode)
	isNull := isName && strings.EqualFold(name.Value, "null") && !slices.Contains(p.columns, name.Value)
	_, isNil := node.(*ast.NilNode)
	return Chain{Origin: FromNull}, isNull || isNil
}

func (p parser) column(node ast.Node) (name string, ok bool) {
	if identifier, isName := node.(*ast.IdentifierNode); isName {
		name, ok = identifier.Value, true
	}
	if called, args := p.Call(node); called == "column" && len(args) == 1 {
		name, ok = p.Text(args[0])
	}
	return name, ok && slices.Contains(p.columns, name)
}

// step returns the function that a node applies last, and the node that it is applied to, which is nil if there is no such function.
func (p parser) step(node ast.Node) (Step, ast.Node) {
	for _, g := range Groups {
		for _, f := range g.Functions {
			input, nodes := p.operands(node, f)
			if input == nil {
				continue
			}
			if args, ok := p.arguments(nodes, f); ok {
				return Step{Function: f.ID, Args: args}, input
			}
		}
	}
	return Step{}, nil
}

// operands returns no input unless the node is written as the function is.
func (p parser) operands(node ast.Node, f Function) (input ast.Node, args []ast.Node) {
	if f.Pairs {
		return valueMap(node)
	}
	if f.operator == "" {
		name, all := p.Call(node)
		if name != f.ID || len(all) == 0 {
			return nil, nil
		}
		return all[0], all[1:]
	}
	binary, ok := node.(*ast.BinaryNode)
	switch {
	case !ok || binary.Operator != f.operator:
		return nil, nil
	case f.reversed:
		return binary.Right, []ast.Node{binary.Left}
	}
	return binary.Left, []ast.Node{binary.Right}
}

func valueMap(node ast.Node) (input ast.Node, args []ast.Node) {
	member, ok := node.(*ast.MemberNode)
	if !ok {
		return nil, nil
	}
	values, ok := member.Node.(*ast.MapNode)
	if !ok {
		return nil, nil
	}
	for _, n := range values.Pairs {
		pair := n.(*ast.PairNode)
		args = append(args, pair.Key, pair.Value)
	}
	return member.Property, args
}

// arguments returns the text of each of a function's fields, if the fields can hold the nodes without loss.
func (p parser) arguments(nodes []ast.Node, f Function) (args []string, ok bool) {
	if !f.Pairs && len(nodes) > len(f.Params) {
		return nil, false
	}
	for i, node := range nodes {
		text, ok := p.argument(node, f.Param(i))
		if !ok {
			return nil, false
		}
		args = append(args, text)
	}
	for !f.Pairs && len(args) < len(f.Params) {
		args = append(args, "")
	}
	written, err := f.literals(args)
	return args, err == nil && len(written) == len(nodes)
}

func (p parser) argument(node ast.Node, param Param) (string, bool) {
	if !param.Number {
		return p.Text(node)
	}
	number, ok := p.Number(node)
	return number, ok && numberPattern.MatchString(number)
}
