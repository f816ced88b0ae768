package mapping

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
)

var awkward = []string{
	`"`, `'`, "`", `\`, `\"`, ")", "(", ", ", "\n", "\r\n", "\x00", "\t", "//", "/*", "*/", "${HOME}", "{", "}", "#", " + name + ", "??",
	"2024-01-02", "null:", "hmac(", "林", "\u3000", "\u2028", "\ufffd", "😀", "a", "7", " ",
}

func randomText(r *rand.Rand) string {
	var text strings.Builder
	for range 1 + r.IntN(5) {
		text.WriteString(awkward[r.IntN(len(awkward))])
	}
	return text.String()
}

func allFunctions() (all []Function) {
	for _, g := range Groups {
		all = append(all, g.Functions...)
	}
	return all
}

func randomChain(r *rand.Rand, columns []string) Chain {
	numbers := []string{"0", "7", "-3", "0.50", "123456789012345678901234567890"}
	switch r.IntN(10) {
	case 0:
		return Chain{Origin: FromText, Value: randomText(r)}
	case 1:
		return Chain{Origin: FromNumber, Value: numbers[r.IntN(len(numbers))]}
	}
	chain := Chain{Origin: FromColumn, Value: columns[r.IntN(len(columns))]}
	functions := allFunctions()
	for range r.IntN(5) {
		f := functions[r.IntN(len(functions))]
		step := Step{Function: f.ID}
		for _, param := range f.Params {
			if param.Number {
				step.Args = append(step.Args, numbers[r.IntN(len(numbers))])
			} else {
				step.Args = append(step.Args, randomText(r))
			}
		}
		chain.Steps = append(chain.Steps, step)
	}
	return chain
}

func TestChainsReadBack(t *testing.T) {
	r := rand.New(rand.NewPCG(18, 1))
	for range 3000 {
		columns := []string{"name", "班级 no", "7", "not", "true", "nil", "len", "item", "upper(name)", randomText(r)}
		chain := randomChain(r, columns)
		expression, err := chain.Expression(columns)
		require.NoError(t, err)
		require.Equal(t, chain, ParseChain(expression, columns), expression)
	}
}

func TestArgumentsStayText(t *testing.T) {
	r := rand.New(rand.NewPCG(18, 2))
	for range 1000 {
		column, before, after := randomText(r), randomText(r), randomText(r)
		chain := Chain{Origin: FromColumn, Value: column, Steps: []Step{
			{Function: "lookup", Args: []string{before, after}}, {Function: "prepend", Args: []string{before}},
		}}
		expression, err := chain.Expression([]string{column})
		require.NoError(t, err)
		f, err := formula.Compile(expression, formula.Scope{Columns: []wire.Column{{Name: column, Kind: wire.Text}}}, wire.Text)
		require.NoError(t, err, expression)
		value, err := f.Value(&formula.Input{Values: []wire.Value{{Text: before, Valid: true}}})
		require.NoError(t, err, expression)
		require.Equal(t, before+after, value.Text, expression)
	}
}

func TestANumberFieldTakesNoCode(t *testing.T) {
	for _, typed := range []string{"", "name", "1) + name + (1", "1\n", "07", "1e3"} {
		_, err := from("fee", Step{Function: "add", Args: []string{typed}}).Expression([]string{"fee"})
		assert.Equal(t, NotNumberError(typed), err)
	}
}

func TestOtherExpressionsAreFormulas(t *testing.T) {
	for _, expression := range []string{
		`name + fax`, `name == "x" ? 1 : 2`, `{"M": 1}[name]`, `{1: "a"}[name]`, `trim(name, "")`, `left(name)`, `left(name, "3")`,
		`upper("x")`, `upper(gone)`, `upper(name`, `name.first`, `left(name, 1, 2)`, `{"": ""}[name]`, `true`,
	} {
		assert.Equal(t, Chain{Origin: FromFormula, Value: expression}, ParseChain(expression, []string{"name", "fax"}))
	}
}

// TestEveryFunctionCompiles keeps the list in step with the language: with its defaults, each fits a column of some kind.
func TestEveryFunctionCompiles(t *testing.T) {
	for _, f := range allFunctions() {
		step := Step{Function: f.ID}
		for _, param := range f.Params {
			arg := param.Default
			if param.Secret || f.Pairs {
				arg = "0123456789abcdef"
			}
			step.Args = append(step.Args, arg)
		}
		expression, err := Chain{Origin: FromColumn, Value: "x", Steps: []Step{step}}.Expression([]string{"x"})
		require.NoError(t, err)
		assert.True(t, slices.ContainsFunc([]wire.Kind{wire.Text, wire.Decimal, wire.Instant, wire.Timestamp}, func(kind wire.Kind) bool {
			_, err := formula.Compile(expression, formula.Scope{Columns: []wire.Column{{Name: "x", Kind: kind}}}, "")
			return err == nil
		}), expression)
	}
}
