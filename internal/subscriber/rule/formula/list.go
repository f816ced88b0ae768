package formula

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgarray"
)

// itemCost is what an item adds to the work, besides its text.
const itemCost = 64

var errNotList = errors.New("the JSON value is not an array; pick the array inside it, or use try() on it to get NULL")

var listForms = map[string]form{
	"len":   {minArgs: 1, maxArgs: 1, compile: length},
	"split": {minArgs: 2, maxArgs: 2, compile: split},
	"join":  {minArgs: 2, maxArgs: 2, compile: join},
}

// listOf takes a list, a PostgreSQL array, or JSON that may turn out to be an array.
func listOf(t term) (term, error) {
	t = nested(t)
	switch {
	case t.item != nil:
	case t.kind == wire.JSON && t.fields == nil:
		t.valueType = listType(dynamicJSON)
		t.column = 0
	default:
		return term{}, fmt.Errorf("needs a list, not %s; use an array or JSON column, split(), or [a, b]", t.valueType)
	}
	return t, nil
}

// arrayOf encodes a list as a PostgreSQL array.
func arrayOf(t term) term {
	item := t.item.kind
	if t.item.dynamic || item == "" {
		item = wire.Text
	}
	return t.then(valueType{kind: wire.Array, element: item}, func(in *Input, list string) (wire.Value, error) {
		items, err := itemsOf(in, list, valueType{kind: item})
		return valid(pgarray.Literal(items, item)), err
	})
}

func itemsOf(in *Input, list string, item valueType) ([]wire.Value, error) {
	dec := decoderOf(list)
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '[' {
		if open.Kind() == 'n' {
			return nil, nil
		}
		return nil, errNotList
	}
	var items []wire.Value
	for dec.PeekKind() != ']' {
		part, err := dec.ReadValue()
		if err != nil {
			return nil, errNotJSON
		}
		if err := in.spend(itemCost + len(part)); err != nil {
			return nil, err
		}
		items = append(items, fromJSON(item.kind, part))
	}
	return items, nil
}

func joinList(in *Input, kind wire.Kind, items []wire.Value) (wire.Value, error) {
	text := []byte{'['}
	for i, v := range items {
		if err := in.spend(itemCost + len(v.Text)); err != nil {
			return null, err
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = appendJSON(text, kind, v)
	}
	return valid(string(append(text, ']'))), nil
}

// list compiles [a, b]. Items of different kinds make a JSON array like any other.
func (c *compiler) list(n *ast.ArrayNode) (term, error) {
	terms, err := c.compileAll(n.Nodes...)
	if err != nil {
		return term{}, err
	}
	for i := range terms {
		terms[i] = nested(terms[i])
	}
	unified, item, mixed := unify(terms...)
	if mixed != nil {
		unified = terms
		item = dynamicJSON
		for i := range terms {
			unified[i] = toJSON(terms[i])
		}
	}
	return term{valueType: listType(item), run: func(in *Input) (wire.Value, error) {
		items, err := runAll(in, unified)
		if err != nil {
			return null, err
		}
		return joinList(in, item.kind, items)
	}}, nil
}

// itemAt counts from 0, and from the end for a negative position.
func itemAt(list, position term) term {
	item := *cmp.Or(list.item, &dynamicJSON)
	return list.then(item, func(in *Input, text string) (wire.Value, error) {
		v, err := position.run(in)
		if err != nil || !v.Valid || !strings.HasPrefix(strings.TrimSpace(text), "[") {
			return null, err
		}
		i, errI := parseCount(v.Text)
		items, errL := itemsOf(in, text, item)
		if i < 0 {
			i += len(items)
		}
		if err := cmp.Or(errI, errL); err != nil || i < 0 || i >= len(items) {
			return null, err
		}
		return items[i], nil
	})
}

// loop compiles filter, map, any and all, in whose second argument # is the item.
func (c *compiler) loop(name string, listNode, bodyNode ast.Node) (term, error) {
	list, err := c.compile(listNode)
	if err != nil {
		return term{}, err
	}
	list, err = listOf(list)
	if err != nil {
		return term{}, prefixError(name, err)
	}
	finish := func(t term) (term, error) { return expect(t, wire.Bool) }
	if name == "map" {
		finish = func(t term) (term, error) { return nested(t), nil }
	}
	gives, body, err := c.bind(variable{name: "#", valueType: *list.item}, bodyNode, finish)
	if err != nil {
		return term{}, prefixError(name+":", err)
	}
	result := map[string]valueType{"filter": list.valueType, "map": listType(gives), "any": boolType, "all": boolType}[name]
	return list.then(result, func(in *Input, text string) (wire.Value, error) {
		items, err := itemsOf(in, text, *list.item)
		if err != nil {
			return null, err
		}
		results := make([]wire.Value, len(items))
		for i, item := range items {
			results[i], err = body(in, item)
			if err != nil {
				return null, err
			}
		}
		decisive := valid(boolText(name == "any")) // one such result decides any() or all()
		switch {
		case name == "map":
			return joinList(in, gives.kind, results)
		case name == "filter":
			kept := items[:0]
			for i, item := range items {
				if results[i].Text == "true" {
					kept = append(kept, item)
				}
			}
			return joinList(in, list.item.kind, kept)
		case slices.Contains(results, decisive):
			return decisive, nil
		case slices.Contains(results, null):
			return null, nil
		}
		return valid(boolText(name == "all")), nil
	}), nil
}

func length(a []term) (term, error) {
	t := nested(a[0])
	if t.kind != wire.JSON && t.kind != wire.Bytes {
		var err error
		t, err = expect(t, wire.Text)
		if err != nil {
			return term{}, err
		}
	}
	return t.then(valueType{kind: wire.Int}, func(in *Input, text string) (wire.Value, error) {
		switch {
		case t.kind == wire.Bytes:
			return valid(strconv.Itoa(len(decodeBytes(text)))), nil
		case t.kind == wire.Text:
			return valid(strconv.Itoa(utf8.RuneCountInString(text))), nil
		case strings.HasPrefix(text, `"`):
			return valid(strconv.Itoa(utf8.RuneCountInString(unquote(text)))), nil
		}
		items, err := itemsOf(in, text, dynamicJSON)
		return valid(strconv.Itoa(len(items))), err
	}), nil
}

// split gives no items for an empty text, as PostgreSQL's string_to_array does.
func split(arguments []term) (term, error) {
	t, err := function{params: kinds{wire.Text, wire.Text}, returns: wire.JSON, run: func(a []string) (string, error) {
		if err := checkSize(itemCost * strings.Count(a[0], a[1])); err != nil || a[0] == "" {
			return "[]", err
		}
		var text []byte
		for part := range strings.SplitSeq(a[0], a[1]) {
			text = appendJSON(append(text, ','), wire.Text, valid(part))
		}
		return "[" + string(text[1:]) + "]", nil
	}}.apply(arguments)
	t.valueType = listType(valueType{kind: wire.Text})
	return t, err
}

// join skips NULL items.
func join(a []term) (term, error) {
	list, errL := listOf(a[0])
	separator, errS := expect(a[1], wire.Text)
	return list.then(valueType{kind: wire.Text}, func(in *Input, text string) (wire.Value, error) {
		items, errL := itemsOf(in, text, valueType{kind: wire.Text})
		between, errS := separator.run(in)
		if err := cmp.Or(errL, errS, checkSize(len(items)*len(between.Text))); err != nil || !between.Valid {
			return null, err
		}
		var texts []string
		for _, item := range items {
			if item.Valid {
				texts = append(texts, item.Text)
			}
		}
		return valid(strings.Join(texts, between.Text)), nil
	}), cmp.Or(errL, errS)
}
