package formula

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/tidings/tidings/client/wire"
)

type (
	kinds = []wire.Kind
	body  = func(arguments []string) (string, error)
)

// Two kinds that only parameters have.
const (
	literal wire.Kind = "literal" // quoted text, which is checked and prepared when the rule is compiled
	content wire.Kind = "content" // any value, as the bytes of its text, or as itself if it is bytes
)

// function takes arguments of fixed kinds, and gives NULL when any of them is NULL.
type function struct {
	params   kinds
	defaults []string // of the last parameters
	returns  wire.Kind
	run      body
	prepare  func(literals []string) (body, error) // if set, builds run from the literal arguments at compile time
}

// form is the general way to compile a call. Functions whose type depends on their arguments, or that do not
// propagate NULL, are written as forms; the others are converted by function.form.
type form struct {
	minArgs, maxArgs int
	compile          func([]term) (term, error)
}

const maxArguments = 1000

func (f function) form() form {
	return form{minArgs: len(f.params) - len(f.defaults), maxArgs: len(f.params), compile: f.apply}
}

// apply compiles a call: it fills in defaults, and converts each argument to its parameter's kind.
func (f function) apply(arguments []term) (term, error) {
	for i := len(arguments); i < len(f.params); i++ {
		kind := f.params[i]
		if kind == literal {
			kind = wire.Text
		}
		arguments = append(arguments, constant(valueType{kind: kind}, valid(f.defaults[i-len(f.params)+len(f.defaults)])))
	}
	var literals []string
	var err error
	for i, a := range arguments {
		switch f.params[i] {
		case literal:
			if !a.constant || a.kind != wire.Text {
				return term{}, fmt.Errorf("needs text in quotes as argument %d", i+1)
			}
			v, _ := a.run(nil)
			literals = append(literals, v.Text)
		case content:
			if a.kind == wire.Bytes {
				arguments[i], err = strict(a.valueType, func(a []string) (string, error) { return decodeBytes(a[0]), nil }, a)
			} else {
				arguments[i], err = cast(a, wire.Text)
			}
		default:
			arguments[i], err = expect(a, f.params[i])
		}
		if err != nil {
			return term{}, err
		}
	}
	if f.prepare != nil {
		f.run, err = f.prepare(literals)
		if err != nil {
			return term{}, err
		}
	}
	return strict(valueType{kind: f.returns}, f.run, arguments...)
}

var forms = func() map[string]form {
	all := map[string]form{
		"coalesce": {minArgs: 1, maxArgs: maxArguments, compile: coalesce},
		"isNull":   {1, 1, func(a []term) (term, error) { return isNull(a[0], true), nil }},
		"nullIf":   {2, 2, nullIf},
		"try":      {1, 1, try},
		"min":      {1, maxArguments, minOrMax(-1)},
		"max":      {1, maxArguments, minOrMax(1)},
	}
	for _, group := range []map[string]form{castForms, textForms, timeForms, listForms} {
		maps.Copy(all, group)
	}
	for _, group := range []map[string]function{textFunctions, maskingFunctions, numberFunctions, timeFunctions} {
		for name, f := range group {
			all[name] = f.form()
		}
	}
	return all
}()

// Functions returns the names of all functions, in order.
func Functions() []string {
	names := append(slices.Collect(maps.Keys(forms)), "column", "now", "filter", "map", "any", "all")
	slices.Sort(names)
	return names
}

func (c *compiler) call(name string, nodes []ast.Node) (term, error) {
	switch name {
	case "column":
		return c.quotedColumn(nodes)
	case "now":
		return c.now(nodes)
	case "filter", "map", "any", "all":
		return c.loop(name, nodes[0], nodes[1])
	case keyedHash: // before a misplaced key can be reported as an unknown column
		if !isQuoted(nodes, 1) {
			return term{}, errors.New(`hmac needs a value and then its key in quotes, as in hmac(phone, "${HASH_KEY}")`)
		}
	}
	f, known := forms[name]
	switch {
	case !known:
		return term{}, fmt.Errorf("there is no function %s; the functions are %s", name, strings.Join(Functions(), ", "))
	case len(nodes) < f.minArgs:
		return term{}, fmt.Errorf("%s has too few arguments; give it %d", name, f.minArgs)
	case len(nodes) > f.maxArgs:
		return term{}, fmt.Errorf("%s has too many arguments; give it %d", name, f.maxArgs)
	}
	arguments, err := c.compileAll(nodes...)
	if err != nil {
		return term{}, err
	}
	t, err := f.compile(arguments)
	return t, prefixError(name, err)
}

// isQuoted reports whether the node at this position is the last, and is text in quotes.
func isQuoted(nodes []ast.Node, position int) bool {
	if len(nodes) != position+1 {
		return false
	}
	_, ok := nodes[position].(*ast.StringNode)
	return ok
}

func (c *compiler) quotedColumn(nodes []ast.Node) (term, error) {
	if !isQuoted(nodes, 0) {
		return term{}, errors.New(`column needs one name in quotes, as in column("order no")`)
	}
	name := nodes[0].(*ast.StringNode).Value
	if t, ok := c.columnNamed(name); ok {
		return c.unpadded(t)
	}
	return term{}, c.unknown(name)
}

func (c *compiler) now(nodes []ast.Node) (term, error) {
	if !c.Clock || len(nodes) > 0 {
		return term{}, errors.New(`now() takes no arguments and works only under "deleted", ` +
			`since a record must always give the same row; give the target column a default instead`)
	}
	return term{valueType: valueType{kind: wire.Instant}, run: func(*Input) (wire.Value, error) {
		// Whole seconds fit every column of time without rounding.
		text, err := formatTime(wire.Instant, time.Now().Truncate(time.Second))
		return valid(text), err
	}}, nil
}

func nullIf(a []term) (term, error) {
	same, err := comparison("==", a[0], a[1])
	return term{valueType: a[0].valueType, run: func(in *Input) (wire.Value, error) {
		if v, err := same.run(in); err != nil || v.Text == "true" {
			return null, err
		}
		return a[0].run(in)
	}}, err
}

func try(a []term) (term, error) {
	return term{valueType: a[0].valueType, run: func(in *Input) (wire.Value, error) {
		v, err := a[0].run(in)
		if err != nil && !errors.Is(err, errTooLarge) {
			v = null
			err = nil
		}
		return v, err
	}}, nil
}

// minOrMax makes min and max, which skip NULL as PostgreSQL's LEAST and GREATEST do.
func minOrMax(sign int) func([]term) (term, error) {
	return func(terms []term) (term, error) {
		terms, common, err := unify(terms...)
		if err == nil && (common.kind == wire.JSON || common.kind == wire.Array) {
			err = errors.New("compares single values; convert them with decimal() or string()")
		}
		compare := orderOf(common, false)
		return term{valueType: common, run: func(in *Input) (best wire.Value, err error) {
			values, err := runAll(in, terms)
			for _, v := range values {
				order := sign
				if v.Valid && best.Valid {
					order, err = compare(v.Text, best.Text)
					if err != nil {
						return null, err
					}
				}
				if v.Valid && order*sign > 0 {
					best = v
				}
			}
			return best, err
		}}, err
	}
}

// checkSize refuses a result that is too large. Functions that can multiply their input call it before they allocate.
func checkSize(bytes int) error {
	if bytes > maxWork/2 {
		return errTooLarge
	}
	return nil
}
