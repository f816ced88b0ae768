package config

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tidings/tidings/client/wire"
)

// decoder fills structs from YAML nodes. It exists because the YAML library can neither keep the
// order of a mapping, nor expand variables value by value, nor remember each key's line.
//
// A key is a field's json tag. A slice of structs with a field tagged config:"name" is written as a
// mapping from that name, and a field tagged config:"short" takes a plain value for the whole struct.
// A number, a duration, and a field tagged config:"nonempty" may be left out but not be zero or empty.
type decoder struct {
	file         string
	places       places
	named        map[string]int  // by path, the index of each named item, which a later file may extend
	defaulted    map[string]bool // see noteDefault
	problems     []string
	exclamations map[[2]int]bool // the line and column of each "!" in the file

	nodes, fileBytes, textBytes int  // so far, in all files
	stopped                     bool // a limit was passed, and nothing more is read
}

func (d *decoder) report(problem string) {
	if d.stopped {
		return
	}
	d.problems = append(d.problems, problem)
	d.stopped = len(d.problems) > maxProblems
}

func (d *decoder) fail(n *yaml.Node, path, format string, args ...any) {
	d.report(place{file: d.file, line: n.Line}.describe(path, fmt.Sprintf(format, args...)))
}

// stop reports a limit that has been passed.
func (d *decoder) stop(n *yaml.Node, path, format string, args ...any) {
	d.fail(n, path, format, args...)
	d.stopped = true
}

// countText adds a key or a value to the config's size, and stops the decoder if that passes the limit.
func (d *decoder) countText(n *yaml.Node, path string, bytes int) {
	d.textBytes += bytes
	if d.textBytes > MaxFileBytes {
		d.stop(n, path, "the config expands to more than %d MiB; use fewer aliases and variables, or divide it among sites",
			MaxFileBytes>>20)
	}
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value, path string) {
	n = d.resolveAlias(n)
	if n == nil {
		return
	}
	if isNull(n) && v.Type() != reflect.TypeFor[wire.Scope]() {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		d.decode(n, v.Elem(), path)
	case reflect.Struct:
		d.decodeStruct(n, v, path)
	case reflect.Slice:
		d.decodeSlice(n, v, path)
	case reflect.Map:
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		d.eachPair(n, path, func(key, value *yaml.Node, path string) {
			item := reflect.New(v.Type().Elem()).Elem()
			d.decode(value, item, path)
			v.SetMapIndex(reflect.ValueOf(key.Value), item)
		})
	default:
		d.decodeScalar(n, v, path)
	}
}

// resolveAlias follows an alias. It returns nil once the decoder has stopped.
func (d *decoder) resolveAlias(n *yaml.Node) *yaml.Node {
	if d.stopped {
		return nil
	}
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (d *decoder) decodeStruct(n *yaml.Node, v reflect.Value, path string) {
	layout := layoutOf(v.Type())
	if layout.short != nil && n.Kind == yaml.ScalarNode {
		if !d.refuseHiddenKey(n, path, layout.keys) {
			d.decodeScalar(n, v.FieldByIndex(layout.short), path)
		}
		return
	}
	d.eachPair(n, path, func(key, value *yaml.Node, path string) {
		i := slices.Index(layout.keys, key.Value)
		if i < 0 {
			d.failOrLookalike(key, path, "unknown key; the keys here are %s", strings.Join(layout.keys, ", "))
			return
		}
		if n.Style&yaml.FlowStyle != 0 && d.refuseHiddenKey(value, path, layout.keys) {
			return
		}
		field := v.FieldByIndex(layout.fields[i])
		before := len(d.problems)
		d.decode(value, field, path)
		switch {
		case !layout.nonZero[i] || len(d.problems) > before || !field.IsZero():
		case path == "store" && d.defaulted[path]: // ${STORE_URL:-} names a store only if the variable is set
		case field.CanInt():
			d.fail(key, path, "must be more than zero; raise it, or leave the key out to get the default")
		default:
			d.fail(key, path, "is empty; give it a value, or leave the key out to get the default")
		}
	})
}

func (d *decoder) decodeSlice(n *yaml.Node, v reflect.Value, path string) {
	limit := maxItems
	if v.Type() == reflect.TypeFor[[]Grant]() || v.Type() == reflect.TypeFor[[]Subscriber]() {
		limit = maxMembers
	}
	grow := func() int {
		if v.Len() == limit {
			d.stop(n, path, "has more than %d items; remove some, or divide them among subscribers or sites", limit)
		}
		v.Grow(1)
		v.SetLen(v.Len() + 1)
		return v.Len() - 1
	}
	if layout := layoutOf(v.Type().Elem()); layout.name != nil {
		d.eachPair(n, path, func(key, value *yaml.Node, path string) {
			if d.named == nil {
				d.named = map[string]int{}
			}
			i, known := d.named[path]
			if !known {
				i = grow()
			}
			if !known && v.Type() != reflect.TypeFor[[]Column]() { // no later file can extend a rule
				d.named[path] = i
			}
			v.Index(i).FieldByIndex(layout.name).SetString(key.Value)
			if layout.short != nil && value.Kind == yaml.ScalarNode {
				d.decodeStruct(value, v.Index(i), path) // "null" is an expression here
			} else {
				d.decode(value, v.Index(i), path)
			}
		})
		return
	}
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n} // one item needs no brackets
	}
	for _, item := range items {
		if d.stopped {
			return
		}
		i := grow()
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		if v.Type().Elem().Kind() == reflect.Struct {
			d.places[itemPath] = place{file: d.file, line: item.Line}
		}
		d.decode(item, v.Index(i), itemPath)
	}
}

// eachPair calls visit for each key of a mapping, and then for those that "<<" merges in.
func (d *decoder) eachPair(n *yaml.Node, path string, visit func(key, value *yaml.Node, path string)) {
	lines := map[string]int{}
	for queue, own := []*yaml.Node{n}, true; len(queue) > 0; queue, own = queue[1:], false { // own is false for merged mappings
		m := d.resolveAlias(queue[0])
		switch {
		case m == nil:
			return
		case m.Kind == yaml.SequenceNode && !own:
			queue = append(queue, m.Content...)
			continue
		case m.Kind != yaml.MappingNode:
			d.failOrLookalike(m, path, `expected "key: value" pairs; check the indentation, the space after each colon, and stray dashes`)
			continue
		}
		for pair := range slices.Chunk(m.Content, 2) {
			if len(pair[0].Value) > maxKeyBytes {
				d.stop(pair[0], path, "has a key of more than %d bytes; shorten it", maxKeyBytes)
			}
			d.countText(pair[0], path, len(pair[0].Value))
			if d.stopped {
				return
			}
			key := pair[0]
			keyPath := strings.TrimPrefix(path+"."+key.Value, ".")
			first, repeated := lines[key.Value]
			earlier, included := d.places[keyPath]
			switch {
			case key.Tag == "!!merge":
				queue = append(queue, pair[1])
			case repeated && own:
				d.fail(key, keyPath, "already set on line %d; keep one of the two", first)
			case repeated, d.refuseMistyped(key, keyPath):
			case key.Style == 0 && strings.Contains(key.Value, "：") && isNull(pair[1]): // as in {id：id}
				d.fail(key, path, "%s", fullWidthProblem(key.Value))
			case included && pair[1].Kind == yaml.ScalarNode && keyPath != "include":
				d.fail(key, keyPath, "already set at %s; keep one of the two", earlier)
			default:
				lines[key.Value] = key.Line
				d.places[keyPath] = place{file: d.file, line: key.Line}
				visit(key, pair[1], keyPath)
			}
		}
	}
}

func (d *decoder) decodeScalar(n *yaml.Node, v reflect.Value, path string) {
	if n.Kind != yaml.ScalarNode {
		d.fail(n, path, "expected a single value; quote it if it starts with a bracket or holds ': '")
		return
	}
	if d.tagged(n) {
		d.fail(n, path, `starts with "!", which YAML would drop; quote the whole value`)
		return
	}
	d.noteDefault(path, n.Value)
	if d.refuseMistyped(n, path) {
		return
	}
	text, unset, empty := expand(n.Value)
	size := max(len(n.Value), len(text))
	if size > maxValueBytes {
		d.stop(n, path, "is longer than %d MiB; shorten it", maxValueBytes>>20)
	}
	d.countText(n, path, size)
	if d.stopped {
		return
	}
	if unset != "" {
		d.fail(n, path, "the variable %s is not set; export it, or give a default as ${%[1]s:-value}", unset)
		return
	}
	if v.Type() == reflect.TypeFor[wire.Scope]() && (isNull(n) || strings.TrimSpace(text) == "") {
		d.fail(n, path, "is empty; name a scope, or leave the key out to mean everything")
		return
	}
	if v.Type() == reflect.TypeFor[wire.Scope]() && empty != "" {
		d.fail(n, path, "the variable %s is empty, which would widen the scope; set it, or take it out", empty)
		return
	}
	if u, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if err := u.UnmarshalText([]byte(text)); err != nil {
			d.fail(n, path, "%v", err)
		}
		return
	}
	switch {
	case v.CanInt():
		number, err := strconv.ParseInt(text, 10, v.Type().Bits())
		if err != nil {
			d.failOrLookalike(n, path, "expected a whole number")
		}
		v.SetInt(number)
	case v.Kind() == reflect.Bool:
		var flag bool
		if len(text) > maxKeyBytes || yaml.Unmarshal([]byte(text), &flag) != nil || strings.TrimSpace(text) == "" {
			d.failOrLookalike(n, path, "expected true or false")
		}
		v.SetBool(flag)
	default:
		v.SetString(text)
	}
}

// tagged reports whether YAML has taken the start of a value for a tag, so that "! archived" would
// read as its opposite. The library keeps no trace of a bare "!", hence the look at the file.
func (d *decoder) tagged(n *yaml.Node) bool {
	return d.exclamations[[2]int{n.Line, n.Column}] && (n.Style&yaml.TaggedStyle == 0 || !strings.HasPrefix(n.Tag, "!!"))
}

// findExclamations returns the line and column of each "!".
func findExclamations(text string) map[[2]int]bool {
	found := map[[2]int]bool{}
	line, column := 1, 0
	for _, char := range text {
		column++
		switch char {
		case '\n':
			line++
			column = 0
		case '!':
			found[[2]int{line, column}] = true
		}
	}
	return found
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
