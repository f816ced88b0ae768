package formula

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgarray"
)

var errNotJSON = errors.New("the document is not valid JSON" + orNull)

// appendJSON appends a value as JSON. Numbers keep every digit.
func appendJSON(dst []byte, kind wire.Kind, v wire.Value) []byte {
	switch {
	case !v.Valid:
		return append(dst, "null"...)
	case kind == wire.JSON || kind == wire.Bool || (valueType{kind: kind}).numeric() && nonFiniteRank[v.Text] == 0:
		return append(dst, v.Text...)
	}
	dst, _ = jsontext.AppendQuote(dst, v.Text)
	return dst
}

// fromJSON reverses appendJSON, and takes JSON's null for NULL.
func fromJSON(kind wire.Kind, part jsontext.Value) wire.Value {
	switch {
	case part.Kind() == 'n':
		return null
	case kind == wire.JSON:
		return valid(string(part))
	}
	return valid(unquote(string(part)))
}

// unquote returns the text of a JSON string, and any other JSON as it is.
func unquote(part string) string {
	if !strings.HasPrefix(part, `"`) {
		return part
	}
	text, _ := jsontext.AppendUnquote(nil, part)
	return string(text)
}

func toJSON(t term) term {
	if t.kind == wire.Array {
		return t.then(listType(valueType{kind: cmp.Or(t.element, wire.Text)}), func(in *Input, literal string) (wire.Value, error) {
			items, err := pgarray.Items(literal, t.element)
			if err != nil {
				return null, err
			}
			return joinList(in, t.element, items)
		})
	}
	if t.kind == wire.JSON {
		t.dynamic = false
		return t
	}
	return t.then(valueType{kind: wire.JSON}, func(_ *Input, text string) (wire.Value, error) {
		return valid(string(appendJSON(nil, t.kind, valid(text)))), nil
	})
}

// nested prepares a term for a place in a list or an object.
func nested(t term) term {
	if t.kind == wire.Array {
		return toJSON(t)
	}
	return t
}

func decoderOf(document string) *jsontext.Decoder {
	return jsontext.NewDecoder(strings.NewReader(document), jsontext.AllowDuplicateNames(true))
}

// compareJSON tells only whether two documents are equal, apart from spaces and the order of members.
func compareJSON(a, b string) (int, error) {
	x, y := jsontext.Value(a), jsontext.Value(b)
	options := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.ReorderRawObjects(true), jsontext.PreserveRawStrings(false)}
	if x.Compact(options...) != nil || y.Compact(options...) != nil {
		return 0, errNotJSON
	}
	return slices.Compare(x, y), nil
}

// pairs compiles the members of an object, whose names must be constant.
func (c *compiler) pairs(n *ast.MapNode) (names []string, values []term, err error) {
	for _, node := range n.Pairs {
		pair := node.(*ast.PairNode)
		terms, err := c.compileAll(pair.Key, pair.Value)
		if err != nil {
			return nil, nil, err
		}
		if !terms[0].constant {
			return nil, nil, errors.New("the keys in braces must be constants; put them in quotes")
		}
		name, _ := terms[0].run(nil)
		if slices.Contains(names, name.Text) {
			return nil, nil, fmt.Errorf("the key %q stands twice in braces; keep one of the two", name.Text)
		}
		names = append(names, name.Text)
		values = append(values, nested(terms[1]))
	}
	return names, values, nil
}

func (c *compiler) object(n *ast.MapNode) (term, error) {
	names, values, err := c.pairs(n)
	fields := map[string]valueType{}
	for i, name := range names {
		fields[name] = values[i].valueType
	}
	return term{valueType: valueType{kind: wire.JSON, fields: fields}, run: func(in *Input) (wire.Value, error) {
		text := []byte{'{'}
		for i, name := range names {
			v, err := values[i].run(in)
			if err := cmp.Or(err, in.spend(len(name)+len(v.Text))); err != nil {
				return null, err
			}
			if i > 0 {
				text = append(text, ',')
			}
			text = appendJSON(append(appendJSON(text, wire.Text, valid(name)), ':'), values[i].kind, v)
		}
		return valid(string(append(text, '}'))), nil
	}}, err
}

// valueMap compiles {"M": "male", "F": "female"}[sex], which is NULL for any other value.
func (c *compiler) valueMap(n *ast.MapNode, sought term) (term, error) {
	names, values, err := c.pairs(n)
	if err != nil {
		return term{}, err
	}
	values, result, err := unify(values...)
	if err != nil {
		return term{}, fmt.Errorf("a value map %w", err)
	}
	plain := func(text string) string { return text }
	if sought.numeric() {
		plain = normalizeNumber
	} else {
		sought, err = cast(sought, wire.Text)
		if err != nil {
			return term{}, err
		}
	}
	byName := make(map[string]term, len(names))
	for i, name := range names {
		byName[plain(name)] = values[i]
	}
	return sought.then(result, func(in *Input, text string) (wire.Value, error) {
		if t, ok := byName[plain(text)]; ok {
			return t.run(in)
		}
		return null, nil
	}), nil
}

// normalizeNumber gives equal numbers the same text: 1.0 becomes 1.
func normalizeNumber(text string) string {
	if d, err := parseNumber(text); err == nil {
		return d.String()
	}
	return text
}

// member compiles doc.name, doc["name"] and list[0]. What is not there is NULL.
func (c *compiler) member(n *ast.MemberNode) (term, error) {
	property, err := c.compile(n.Property)
	if err != nil {
		return term{}, err
	}
	if values, ok := n.Node.(*ast.MapNode); ok {
		return c.valueMap(values, property)
	}
	whole, err := c.compile(n.Node)
	if err != nil {
		return term{}, err
	}
	whole = nested(whole)
	if whole.kind != wire.JSON {
		return term{}, fmt.Errorf("%s has no parts; for text that holds JSON write json(x).name, and for characters substr()",
			whole.valueType)
	}
	if property.numeric() && whole.fields == nil {
		return itemAt(whole, property), nil
	}
	property, err = cast(property, wire.Text)
	if err != nil {
		return term{}, err
	}
	result := dynamicJSON
	if property.constant && whole.fields != nil {
		name, _ := property.run(nil)
		var known bool
		result, known = whole.fields[name.Text]
		if !known {
			return term{}, fmt.Errorf("the object has no member %q; use a key from its braces", name.Text)
		}
	}
	return whole.then(result, func(in *Input, document string) (wire.Value, error) {
		name, err := property.run(in)
		if err := cmp.Or(err, in.spend(len(document)/8)); err != nil || !name.Valid {
			return null, err
		}
		return memberOf(document, name.Text, result.kind)
	}), nil
}

// memberOf takes the last of several members with one name, as PostgreSQL does.
func memberOf(document, name string, kind wire.Kind) (wire.Value, error) {
	dec, found := decoderOf(document), null
	if dec.PeekKind() != '{' {
		return null, nil
	}
	_, _ = dec.ReadToken()
	for dec.PeekKind() != '}' {
		key, err := dec.ReadToken()
		if err != nil {
			return null, errNotJSON
		}
		wanted := key.String() == name
		part, err := dec.ReadValue()
		if err != nil {
			return null, errNotJSON
		}
		if wanted {
			found = fromJSON(kind, part)
		}
	}
	return found, nil
}
