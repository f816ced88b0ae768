package formula

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
)

// valueType is the static type of an expression. At run time every value is a wire.Value. Lists and objects
// are JSON, and their type records what they contain.
type valueType struct {
	kind    wire.Kind            // empty for the literal NULL
	element wire.Kind            // of an Array
	item    *valueType           // of a list
	fields  map[string]valueType // of an object literal
	dynamic bool                 // a part of a JSON document, converted to whatever type its use needs
}

var dynamicJSON = valueType{kind: wire.JSON, dynamic: true}

func listType(item valueType) valueType { return valueType{kind: wire.JSON, item: &item} }

func (s valueType) numeric() bool {
	return s.kind == wire.Int || s.kind == wire.BigInt || s.kind == wire.Decimal || s.kind == wire.Float
}

func (s valueType) String() string {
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
	valueType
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

func constant(s valueType, v wire.Value) term {
	return term{valueType: s, constant: true, run: func(*Input) (wire.Value, error) { return v, nil }}
}

func columnTerm(columns []wire.Column, i int) term {
	return term{
		valueType: valueType{kind: columns[i].Kind, element: columns[i].Element}, column: i + 1,
		run: func(in *Input) (wire.Value, error) { return in.Values[i], nil },
	}
}

// strict makes a term that applies a function to its arguments' texts. Like a STRICT function in SQL, it gives NULL
// when any argument is NULL. With constant arguments it runs at once, so that a bad literal is a compile error.
func strict(result valueType, apply func([]string) (string, error), arguments ...term) (term, error) {
	t := term{valueType: result, run: func(in *Input) (wire.Value, error) {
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
func (t term) then(result valueType, apply func(*Input, string) (wire.Value, error)) term {
	return term{valueType: result, run: func(in *Input) (wire.Value, error) {
		v, err := t.run(in)
		if err != nil || !v.Valid {
			return null, err
		}
		v, err = apply(in, v.Text)
		if err != nil {
			return null, err
		}
		return v, in.spend(len(v.Text))
	}}
}

// expect converts a term to a kind implicitly, which is allowed only where nothing is lost.
// The kind Decimal accepts any number.
func expect(t term, kind wire.Kind) (term, error) {
	switch {
	case t.kind == kind && !t.dynamic, kind == wire.Decimal && t.numeric():
		return t, nil
	case t.kind == "", t.dynamic,
		kind == wire.Text && (t.kind == wire.UUID || t.kind == wire.Other),
		kind == wire.Timestamp && t.kind == wire.Date,
		t.constant && t.kind == wire.Text && readsLiterals(kind):
		return cast(t, kind)
	case kind == wire.Decimal && layouts[t.kind] != "":
		return term{}, fmt.Errorf("needs a number, not %s; use addDays(), addSeconds(), daysBetween() or unix()", t.valueType)
	case layouts[kind] != "" && layouts[t.kind] != "" && (kind == wire.Instant || t.kind == wire.Instant):
		return cast(t, kind) // fails, and explains that a zone is needed
	}
	return term{}, fmt.Errorf("needs %s, not %s; convert it with %s()", valueType{kind: kind}, t.valueType, castName(kind))
}

// readsLiterals reports the kinds that have no literal of their own, and take a quoted one.
func readsLiterals(kind wire.Kind) bool {
	return slices.Contains([]wire.Kind{wire.Date, wire.Time, wire.Timestamp, wire.Instant, wire.UUID}, kind)
}

// unify converts terms to one type: the two sides of a comparison, or the branches of a choice.
func unify(terms ...term) ([]term, valueType, error) {
	var common valueType
	for _, t := range terms {
		if t.constant && t.kind == wire.Text && slices.ContainsFunc(terms, func(o term) bool { return readsLiterals(o.kind) }) {
			continue
		}
		wider, ok := widen(common, t.valueType)
		if !ok {
			return nil, common, fmt.Errorf("mixes %s with %s; convert one of them, as with string() or %s()", common, t.valueType,
				castName(common.kind))
		}
		common = wider
	}
	unified := slices.Clone(terms)
	for i, t := range terms {
		var err error
		switch {
		case t.kind == wire.Float && common.kind == wire.Decimal:
			unified[i], err = strict(common, floatAsDecimal, t)
		case t.kind != common.kind && !t.numeric(): // the other numbers need no conversion of their text
			unified[i], err = cast(t, common.kind)
		}
		if err != nil {
			return nil, common, err
		}
	}
	return unified, common, nil
}

// widen returns a type that can represent the values of both, and false if there is none.
func widen(a, b valueType) (valueType, bool) {
	among := func(kinds ...wire.Kind) bool { return slices.Contains(kinds, a.kind) && slices.Contains(kinds, b.kind) }
	switch {
	case a.kind == "":
		return b, true
	case b.kind == "":
		return a, true
	case a.dynamic && b.numeric(), b.dynamic && a.numeric():
		return valueType{kind: wire.Decimal}, true
	case a.dynamic && b.kind != wire.JSON:
		return b, true
	case b.dynamic && a.kind != wire.JSON:
		return a, true
	case among(wire.JSON):
		return widenJSON(a, b), true
	case a.kind == b.kind:
		return a, a.kind != wire.Array || a.element == b.element
	case among(wire.Int, wire.BigInt):
		return valueType{kind: wire.BigInt}, true
	case a.numeric() && b.numeric():
		return valueType{kind: wire.Decimal}, true
	case among(wire.Text, wire.UUID, wire.Other):
		return valueType{kind: wire.Text}, true
	case among(wire.Date, wire.Timestamp):
		return valueType{kind: wire.Timestamp}, true
	}
	return a, false
}

// widenJSON merges two JSON types. Their contents are not converted, so an item or a field keeps a static
// type only if both sides encode it the same way.
func widenJSON(a, b valueType) valueType {
	inner := func(a, b valueType) valueType {
		if s, ok := widen(a, b); ok && (a.kind == b.kind || a.kind == "" || b.kind == "" || a.numeric() && b.numeric()) {
			return s
		}
		return dynamicJSON
	}
	switch {
	case a.item != nil && b.item != nil:
		return listType(inner(*a.item, *b.item))
	case a.fields != nil && b.fields != nil:
		fields := maps.Clone(a.fields)
		for name, s := range b.fields {
			fields[name] = inner(fields[name], s)
		}
		return valueType{kind: wire.JSON, fields: fields}
	}
	return valueType{kind: wire.JSON, dynamic: a.dynamic && b.dynamic}
}
