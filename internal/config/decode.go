package config

import (
	"encoding"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tidings/tidings/client/wire"
)

// maxNodes stops aliases that multiply a small file into a huge one.
const maxNodes = 2_000_000

// decoder fills structs from YAML nodes. It exists because the YAML library can neither keep the
// order of a mapping, nor expand variables value by value, nor remember each key's line.
//
// A key is a field's json tag. A slice of structs with a field tagged config:"name" is written as a
// mapping from that name, and a field tagged config:"short" takes a plain value for the whole struct.
// A number, a span, and a field tagged config:"filled" may be left out but not be zero or empty.
type decoder struct {
	file     string
	places   places
	named    map[string]int // by path, the index of each named item, which a later file may extend
	nodes    int
	problems []string
	bangs    map[string]map[[2]int]bool // by file, the line and column of each "!"
}

func (d *decoder) fail(n *yaml.Node, path, format string, args ...any) {
	d.problems = append(d.problems, place{d.file, n.Line}.describe(path, fmt.Sprintf(format, args...)))
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value, path string) {
	if n = d.visit(n, path); n == nil {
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

// visit follows an alias and counts the node. It returns nil past the limit.
func (d *decoder) visit(n *yaml.Node, path string) *yaml.Node {
	if d.nodes++; d.nodes > maxNodes {
		if d.nodes == maxNodes+1 {
			d.fail(n, path, "the config expands to more than %d values; use fewer aliases", maxNodes)
		}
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
		d.decodeScalar(n, v.FieldByIndex(layout.short), path)
		return
	}
	d.eachPair(n, path, func(key, value *yaml.Node, path string) {
		i := slices.Index(layout.keys, key.Value)
		if i < 0 {
			d.fail(key, path, "unknown key; the keys here are %s", strings.Join(layout.keys, ", "))
			return
		}
		field, before := v.FieldByIndex(layout.fields[i]), len(d.problems)
		d.decode(value, field, path)
		switch {
		case !layout.filled[i] || len(d.problems) > before || !field.IsZero():
		case field.CanInt():
			d.fail(key, path, "must be more than zero; raise it, or leave the key out to get the default")
		default:
			d.fail(key, path, "is empty; give it a value, or leave the key out to get the default")
		}
	})
}

func (d *decoder) decodeSlice(n *yaml.Node, v reflect.Value, path string) {
	grow := func() int {
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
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
		i := grow()
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		d.places[itemPath] = place{d.file, item.Line}
		d.decode(item, v.Index(i), itemPath)
	}
}

// eachPair calls visit for each key of a mapping, and then for those that "<<" merges in.
func (d *decoder) eachPair(n *yaml.Node, path string, visit func(key, value *yaml.Node, path string)) {
	lines := map[string]int{}
	for queue, own := []*yaml.Node{n}, true; len(queue) > 0; queue, own = queue[1:], false {
		m := d.visit(queue[0], path)
		switch {
		case m == nil:
			return
		case m.Kind == yaml.SequenceNode && !own:
			queue = append(queue, m.Content...)
			continue
		case m.Kind != yaml.MappingNode:
			d.fail(m, path, `expected "key: value" pairs; check the indentation, the space after each colon, and stray dashes`)
			continue
		}
		for pair := range slices.Chunk(m.Content, 2) {
			key, keyPath := pair[0], strings.TrimPrefix(path+"."+pair[0].Value, ".")
			first, repeated := lines[key.Value]
			earlier, included := d.places[keyPath]
			switch {
			case key.Tag == "!!merge":
				queue = append(queue, pair[1])
			case repeated && own:
				d.fail(key, keyPath, "already set on line %d; keep one of the two", first)
			case repeated:
			case included && pair[1].Kind == yaml.ScalarNode && keyPath != "include":
				d.fail(key, keyPath, "already set at %s; keep one of the two", earlier)
			default:
				lines[key.Value], d.places[keyPath] = key.Line, place{d.file, key.Line}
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
	text, unset, empty := expand(n.Value)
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
			d.fail(n, path, "expected a whole number")
		}
		v.SetInt(number)
	case v.Kind() == reflect.Bool:
		var flag bool
		if yaml.Unmarshal([]byte(text), &flag) != nil || strings.TrimSpace(text) == "" {
			d.fail(n, path, "expected true or false")
		}
		v.SetBool(flag)
	default:
		v.SetString(text)
	}
}

// tagged reports whether YAML has taken the start of a value for a tag, so that "! archived" would
// read as its opposite. The library keeps no trace of a bare "!", hence the look at the file.
func (d *decoder) tagged(n *yaml.Node) bool {
	if d.bangs[d.file] == nil {
		found := map[[2]int]bool{}
		text, _ := os.ReadFile(d.file) // it has just been parsed
		for line, chars := range strings.Split(string(text), "\n") {
			for column, char := range []rune(chars) {
				if char == '!' {
					found[[2]int{line + 1, column + 1}] = true
				}
			}
		}
		d.bangs = map[string]map[[2]int]bool{d.file: found}
	}
	return d.bangs[d.file][[2]int{n.Line, n.Column}] && (n.Style&yaml.TaggedStyle == 0 || !strings.HasPrefix(n.Tag, "!!"))
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

var variable = regexp.MustCompile(`\$\$\{|\$\{(\w+)(:-[^}]*)?\}`)

// expand replaces ${VAR} and ${VAR:-default} within one value, so that a variable's text can never
// become structure. "$${" stands for "${". It also names a variable that is not set, and one that is empty.
func expand(text string) (expanded, unset, empty string) {
	expanded = variable.ReplaceAllStringFunc(text, func(match string) string {
		parts := variable.FindStringSubmatch(match)
		value, set := os.LookupEnv(parts[1])
		switch {
		case parts[1] == "":
			return "${"
		case value == "" && parts[2] != "":
			return parts[2][len(":-"):]
		case !set:
			unset = parts[1]
		case value == "":
			empty = parts[1]
		}
		return value
	})
	return expanded, unset, empty
}
