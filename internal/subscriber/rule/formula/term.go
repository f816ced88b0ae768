package formula

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
)

// shape is a static type. Every value is a wire.Value; lists and objects are JSON, and their shape
// remembers what they hold.
type shape struct {
	kind    wire.Kind        // empty for the literal NULL
	element wire.Kind        // of an Array
	item    *shape           // of a list
	fields  map[string]shape // of an object that the expression spells out
	loose   bool             // a part of a JSON document, which turns into whatever its use needs
}

var loose = shape{kind: wire.JSON, loose: true}

func listShape(item shape) shape { return shape{kind: wire.JSON, item: &item} }

func (s shape) numeric() bool {
	return s.kind == wire.Int || s.kind == wire.BigInt || s.kind == wire.Decimal || s.kind == wire.Float
}

func (s shape) String() string {
	switch {
	case s.kind == "":
		return "NULL"
	case s.numeric():
		return "a number"
	case s.item != nil:
		return "a list"
	case s.kind == wire.Instant || s.kind == wire.Array:
		return "an " + string(s.kind)
	case s.kind == wire.Text || s.kind == wire.Bytes || s.kind == wire.JSON:
		return string(s.kind)
	case s.kind == wire.Other:
		return "text"
	}
	return "a " + string(s.kind)
}

// term is a compiled part of an expression.
type term struct {
	shape
	run      func(*Input) (wire.Value, error)
	constant bool // run ignores its input
	column   int  // one more than the index of the column that it copies, or zero
}

var null wire.Value

func valid(text string) wire.Value { return wire.Value{Text: text, Valid: true} }

func boolText(b bool) string {
	if b {
		return "true"
	}
	return "false"
}

func constant(s shape, v wire.Value) term {
	return term{shape: s, constant: true, run: func(*Input) (wire.Value, error) { return v, nil }}
}

func columnTerm(columns []wire.Column, i int) term {
	return term{
		shape: shape{kind: columns[i].Kind, element: columns[i].Element}, column: i + 1,
		run: func(in *Input) (wire.Value, error) { return in.Values[i], nil },
	}
}

// strict applies a function to texts. The result is NULL when any argument is. With constant
// arguments it runs at once, so that a bad literal is a compile error.
func strict(result shape, apply func([]string) (string, error), arguments ...term) (term, error) {
	t := term{shape: result, run: func(in *Input) (wire.Value, error) {
		base := len(in.arguments)
		defer func() { in.arguments = in.arguments[:base] }()
		for i := range arguments {
			v, err := arguments[i].run(in)
			if err != nil || !v.Valid {
				return null, err
			}
			in.arguments = append(in.arguments, v.Text)
		}
		text, err := apply(in.arguments[base:])
		if err != nil {
			return null, err
		}
		return valid(text), in.spend(len(text))
	}}
	if slices.ContainsFunc(arguments, func(a term) bool { return !a.constant }) {
		return t, nil
	}
	v, err := t.run(&Input{})
	return constant(result, v), err
}

// then passes the value of t, unless it is NULL, to a function that may return NULL.
func (t term) then(result shape, apply func(*Input, string) (wire.Value, error)) term {
	return term{shape: result, run: func(in *Input) (wire.Value, error) {
		v, err := t.run(in)
		if err != nil || !v.Valid {
			return null, err
		}
		if v, err = apply(in, v.Text); err != nil {
			return null, err
		}
		return v, in.spend(len(v.Text))
	}}
}

// expect makes the conversions that need no cast: those that lose nothing and surprise nobody.
// Decimal stands for any number.
func expect(t term, kind wire.Kind) (term, error) {
	switch {
	case t.kind == kind && !t.loose, kind == wire.Decimal && t.numeric():
		return t, nil
	case t.kind == "", t.loose,
		kind == wire.Text && (t.kind == wire.UUID || t.kind == wire.Other),
		kind == wire.Timestamp && t.kind == wire.Date,
		t.constant && t.kind == wire.Text && readsLiterals(kind):
		return cast(t, kind)
	case kind == wire.Decimal && layouts[t.kind] != "":
		return term{}, fmt.Errorf("needs a number, not %s; use addDays(), addSeconds(), daysBetween() or unix()", t.shape)
	case layouts[kind] != "" && layouts[t.kind] != "" && (kind == wire.Instant || t.kind == wire.Instant):
		return cast(t, kind) // which says why not
	}
	return term{}, fmt.Errorf("needs %s, not %s; convert it with %s()", shape{kind: kind}, t.shape, castName(kind))
}

// readsLiterals reports the kinds that have no literal of their own, and take a quoted one.
func readsLiterals(kind wire.Kind) bool {
	return slices.Contains([]wire.Kind{wire.Date, wire.Time, wire.Timestamp, wire.Instant, wire.UUID}, kind)
}

// unify converts terms to one shape: the two sides of a comparison, or the branches of a choice.
func unify(terms ...term) ([]term, shape, error) {
	var common shape
	for _, t := range terms {
		if t.constant && t.kind == wire.Text && slices.ContainsFunc(terms, func(o term) bool { return readsLiterals(o.kind) }) {
			continue
		}
		wider, ok := widen(common, t.shape)
		if !ok {
			return nil, common, fmt.Errorf("mixes %s with %s; convert one of them, as with string() or %s()", common, t.shape, castName(common.kind))
		}
		common = wider
	}
	unified := slices.Clone(terms)
	for i, t := range terms {
		var err error
		switch {
		case t.kind == wire.Float && common.kind == wire.Decimal:
			unified[i], err = strict(common, floatAsDecimal, t)
		case t.kind != common.kind && !t.numeric(): // the other numbers are spelled alike
			unified[i], err = cast(t, common.kind)
		}
		if err != nil {
			return nil, common, err
		}
	}
	return unified, common, nil
}

// widen returns the shape that holds the values of both.
func widen(a, b shape) (shape, bool) {
	among := func(kinds ...wire.Kind) bool { return slices.Contains(kinds, a.kind) && slices.Contains(kinds, b.kind) }
	switch {
	case a.kind == "":
		return b, true
	case b.kind == "":
		return a, true
	case a.loose && b.numeric(), b.loose && a.numeric():
		return shape{kind: wire.Decimal}, true
	case a.loose && b.kind != wire.JSON:
		return b, true
	case b.loose && a.kind != wire.JSON:
		return a, true
	case among(wire.JSON):
		return widenJSON(a, b), true
	case a.kind == b.kind:
		return a, a.kind != wire.Array || a.element == b.element
	case among(wire.Int, wire.BigInt):
		return shape{kind: wire.BigInt}, true
	case a.numeric() && b.numeric():
		return shape{kind: wire.Decimal}, true
	case among(wire.Text, wire.UUID, wire.Other):
		return shape{kind: wire.Text}, true
	case among(wire.Date, wire.Timestamp):
		return shape{kind: wire.Timestamp}, true
	}
	return a, false
}

// widenJSON keeps what both know of their contents. Contents are not converted, so only kinds that
// JSON spells alike can meet.
func widenJSON(a, b shape) shape {
	inner := func(a, b shape) shape {
		if s, ok := widen(a, b); ok && (a.kind == b.kind || a.kind == "" || b.kind == "" || a.numeric() && b.numeric()) {
			return s
		}
		return loose
	}
	switch {
	case a.item != nil && b.item != nil:
		return listShape(inner(*a.item, *b.item))
	case a.fields != nil && b.fields != nil:
		fields := maps.Clone(a.fields)
		for name, s := range b.fields {
			fields[name] = inner(fields[name], s)
		}
		return shape{kind: wire.JSON, fields: fields}
	}
	return shape{kind: wire.JSON, loose: a.loose && b.loose}
}
