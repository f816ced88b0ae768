package config

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// WriteYAML writes definitions as a file that Load reads back. A variable named after its key,
// such as ${HUB_GRANTS_WUHOU_TOKEN}, stands in for each secret and for each URL that holds one.
func (d Definitions) WriteYAML(w io.Writer) error {
	enc := yaml.NewEncoder(w)
	enc.SetIndent(2)
	if err := enc.Encode(encode(reflect.ValueOf(d), "")); err != nil {
		return err
	}
	return enc.Close()
}

func encode(v reflect.Value, path string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	add := func(key string, value reflect.Value) {
		n.Content = append(n.Content, textNode(key), encode(value, path+"_"+key))
	}
	switch v.Kind() {
	case reflect.Pointer:
		return encode(v.Elem(), path)
	case reflect.Struct:
		l := layoutOf(v.Type())
		for i, key := range l.keys {
			if field := v.FieldByIndex(l.fields[i]); !field.IsZero() {
				add(key, field)
			}
		}
		if l.short != nil && len(n.Content) == 2 && !v.FieldByIndex(l.short).IsZero() {
			return n.Content[1]
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			add(key.String(), v.MapIndex(key))
		}
	case reflect.Slice:
		name := layoutOf(v.Type().Elem()).name
		for i := range v.Len() {
			if name != nil {
				add(v.Index(i).FieldByIndex(name).String(), v.Index(i))
			} else {
				n.Kind, n.Content = yaml.SequenceNode, append(n.Content, encode(v.Index(i), fmt.Sprint(path, "_", i)))
			}
		}
		if v.Type().Elem().Kind() == reflect.String {
			n.Style = yaml.FlowStyle
		}
	case reflect.String:
		if holdsSecret(v) {
			return textNode("${" + notInVariable.ReplaceAllString(strings.ToUpper(path[1:]), "_") + "}")
		}
		return textNode(strings.ReplaceAll(v.String(), "${", "$${"))
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(v.Interface())}
	}
	return n
}

var notInVariable = regexp.MustCompile(`\W`)

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// holdsSecret counts every query parameter but sslmode as a possible password.
func holdsSecret(v reflect.Value) bool {
	if v.Type() != reflect.TypeFor[URL]() {
		return v.Type() == reflect.TypeFor[Secret]()
	}
	u, err := url.Parse(v.String())
	if err != nil {
		return true
	}
	_, password := u.User.Password()
	query := u.Query()
	query.Del("sslmode")
	return password || len(query) > 0
}
