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
	takes    kinds
	defaults []string // of the last parameters
	gives    wire.Kind
	run      body
	prepare  func(literals []string) (body, error) // makes run
}

// form is a function whose shape depends on its arguments, or that does not propagate NULL.
type form struct {
	least, most int
	compile     func([]term) (term, error)
}

const many = 1000

func (f function) form() form {
	return form{len(f.takes) - len(f.defaults), len(f.takes), f.apply}
}

func (f function) apply(arguments []term) (term, error) {
	for i := len(arguments); i < len(f.takes); i++ {
		kind := f.takes[i]
		if kind == literal {
			kind = wire.Text
		}
		arguments = append(arguments, constant(shape{kind: kind}, valid(f.defaults[i-len(f.takes)+len(f.defaults)])))
	}
	var literals []string
	var err error
	for i, a := range arguments {
		switch f.takes[i] {
		case literal:
			if !a.constant || a.kind != wire.Text {
				return term{}, fmt.Errorf("needs text in quotes as argument %d", i+1)
			}
			v, _ := a.run(nil)
			literals = append(literals, v.Text)
		case content:
			if a.kind == wire.Bytes {
				arguments[i], err = strict(a.shape, func(a []string) (string, error) { return decodeBytes(a[0]), nil }, a)
			} else {
				arguments[i], err = cast(a, wire.Text)
			}
		default:
			arguments[i], err = expect(a, f.takes[i])
		}
		if err != nil {
			return term{}, err
		}
	}
	if f.prepare != nil {
		if f.run, err = f.prepare(literals); err != nil {
			return term{}, err
		}
	}
	return strict(shape{kind: f.gives}, f.run, arguments...)
}

var forms = func() map[string]form {
	all := map[string]form{
		"coalesce": {1, many, coalesce},
		"isNull":   {1, 1, func(a []term) (term, error) { return isNull(a[0], true), nil }},
		"nullIf":   {2, 2, nullIf},
		"try":      {1, 1, try},
		"min":      {1, many, extreme(-1)},
		"max":      {1, many, extreme(1)},
	}
	for _, group := range []map[string]form{castForms, textForms, timeForms, listForms} {
		maps.Copy(all, group)
	}
	for _, group := range []map[string]function{textFunctions, secrecyFunctions, numberFunctions, timeFunctions} {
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
	case len(nodes) < f.least:
		return term{}, fmt.Errorf("%s has too few arguments; give it %d", name, f.least)
	case len(nodes) > f.most:
		return term{}, fmt.Errorf("%s has too many arguments; give it %d", name, f.most)
	}
	arguments, err := c.compileAll(nodes...)
	if err != nil {
		return term{}, err
	}
	t, err := f.compile(arguments)
	return t, blame(name, err)
}

// isQuoted reports whether the node at this place is the last, and is text in quotes.
func isQuoted(nodes []ast.Node, place int) bool {
	if len(nodes) != place+1 {
		return false
	}
	_, ok := nodes[place].(*ast.StringNode)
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
		return term{}, errors.New(`now() takes no arguments and works only under "deleted", since a record must always give the same row; give the target column a default instead`)
	}
	return term{shape: shape{kind: wire.Instant}, run: func(*Input) (wire.Value, error) {
		// Whole seconds fit every column of time without rounding.
		text, err := spellTime(wire.Instant, time.Now().Truncate(time.Second))
		return valid(text), err
	}}, nil
}

func nullIf(a []term) (term, error) {
	same, err := comparison("==", a[0], a[1])
	return term{shape: a[0].shape, run: func(in *Input) (wire.Value, error) {
		if v, err := same.run(in); err != nil || v.Text == "true" {
			return null, err
		}
		return a[0].run(in)
	}}, err
}

func try(a []term) (term, error) {
	return term{shape: a[0].shape, run: func(in *Input) (wire.Value, error) {
		v, err := a[0].run(in)
		if err != nil && !errors.Is(err, errTooLarge) {
			v, err = null, nil
		}
		return v, err
	}}, nil
}

// extreme makes min and max, which skip NULL as PostgreSQL's LEAST and GREATEST do.
func extreme(sign int) func([]term) (term, error) {
	return func(terms []term) (term, error) {
		terms, common, err := unify(terms...)
		if err == nil && (common.kind == wire.JSON || common.kind == wire.Array) {
			err = errors.New("compares single values; convert them with decimal() or string()")
		}
		compare := orderOf(common, false)
		return term{shape: common, run: func(in *Input) (best wire.Value, err error) {
			values, err := runAll(in, terms)
			for _, v := range values {
				order := sign
				if v.Valid && best.Valid {
					if order, err = compare(v.Text, best.Text); err != nil {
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

// fits refuses a result of this size. Functions that can multiply their input ask before they allocate.
func fits(bytes int) error {
	if bytes > maxWork/2 {
		return errTooLarge
	}
	return nil
}
