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

// Export writes the file's settings and some definitions in the form that Load reads. A variable named
// after its key, such as ${HUB_GRANTS_WUHOU_TOKEN}, stands in for each secret and for each URL that
// holds one. Each rule passes through hide, and the variables which that puts in it are kept.
func (f *File) Export(w io.Writer, d Definitions, hide func(Rule) Rule) error {
	whole := File{Settings: f.withoutPrivateServers(), Definitions: d}
	if _, given := f.places["store"]; !given {
		whole.Store = "" // it defaults to the source or target; a separate variable could be set to another database
	}
	return (&encoder{rule: func(r Rule) Rule { return hide(r.Escaped()) }}).write(w, reflect.ValueOf(whole))
}

// WriteRules writes a file to include, which adds rules to a subscriber. Their variables are kept.
func WriteRules(w io.Writer, subscriber string, rules []Rule) error {
	if len(rules) > maxItems || slices.ContainsFunc(rules, func(r Rule) bool { return len(r.Columns) > maxItems }) {
		problem := fmt.Sprintf("a subscriber can have %d rules, and a rule as many columns; divide them among several", maxItems)
		return &Error{Problems: []string{problem}}
	}
	d := Definitions{Subscribers: []Subscriber{{Name: subscriber, Rules: rules}}}
	return (&encoder{rule: func(r Rule) Rule { return r }}).write(w, reflect.ValueOf(d))
}

// Escaped returns a copy of the rule with each "${" escaped, so that Load takes none of it for a variable.
func (r Rule) Escaped() Rule {
	r.Key = slices.Clone(r.Key)
	r.Columns = slices.Clone(r.Columns)
	r.Deleted = slices.Clone(r.Deleted)
	texts := []*string{&r.Entity, &r.Description, &r.Table, &r.Where, &r.Each}
	for i := range r.Key {
		texts = append(texts, &r.Key[i])
	}
	for _, columns := range [][]Column{r.Columns, r.Deleted} {
		for i := range columns {
			texts = append(texts, &columns[i].Value, &columns[i].Description)
		}
	}
	for _, text := range texts {
		*text = escapeVariables(*text)
	}
	return r
}

func escapeVariables(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// encoder reverses decoder.
type encoder struct {
	rule      func(Rule) Rule // returns a rule as it is to be written
	inRule    bool
	variables map[string]int // by name, how often it was asked for
}

func (e *encoder) write(w io.Writer, v reflect.Value) error {
	e.variables = map[string]int{}
	enc := yaml.NewEncoder(w)
	enc.SetIndent(2)
	if err := enc.Encode(e.encode(v, "")); err != nil {
		return err
	}
	return enc.Close()
}

func (e *encoder) encode(v reflect.Value, path string) *yaml.Node {
	if r, ok := reflect.TypeAssert[Rule](v); ok {
		v = reflect.ValueOf(e.rule(r))
		e.inRule = true
		defer func() { e.inRule = false }()
	}
	n := &yaml.Node{Kind: yaml.MappingNode}
	add := func(key string, value reflect.Value) {
		n.Content = append(n.Content, textNode(key), e.encode(value, path+"_"+key))
	}
	switch v.Kind() {
	case reflect.Pointer:
		return e.encode(v.Elem(), path)
	case reflect.Struct:
		l := layoutOf(v.Type())
		for i, key := range l.keys {
			if field := v.FieldByIndex(l.fields[i]); !field.IsZero() && (field.Kind() != reflect.Slice || field.Len() > 0) {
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
				n.Kind = yaml.SequenceNode
				n.Content = append(n.Content, e.encode(v.Index(i), fmt.Sprint(path, "_", i)))
			}
		}
		if v.Type().Elem().Kind() == reflect.String {
			n.Style = yaml.FlowStyle
		}
	case reflect.String:
		if holdsSecret(v) {
			return textNode("${" + e.variable(path) + "}")
		}
		if e.inRule {
			return textNode(v.String())
		}
		return textNode(escapeVariables(v.String()))
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(v.Interface())}
	}
	return n
}

var notInVariable = regexp.MustCompile(`[\W_]+`)

// variable returns a unique variable name for a key's path. A name that would repeat gets a number: two grants
// with Chinese names, for example, reduce to the same letters.
func (e *encoder) variable(path string) string {
	stem := notInVariable.ReplaceAllString(strings.ToUpper(path[1:]), "_")
	name := stem
	for e.variables[name] > 0 {
		e.variables[stem]++
		name = fmt.Sprint(stem, "_", e.variables[stem])
	}
	e.variables[name] = 1
	return name
}

func textNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if mistypedPart(text, true) != "" || fullWidthPair.MatchString(text) {
		n.Style = yaml.DoubleQuotedStyle // or else the decoder would take it for a typing mistake
	}
	if text == "<<" || strings.TrimSpace(text) != strings.TrimSuffix(text, "\n") {
		n.Style = yaml.DoubleQuotedStyle // the library's own choice for these does not always read back
	}
	return n
}

// holdsSecret counts every query parameter but sslmode as a possible password, and a webhook's path too.
func holdsSecret(v reflect.Value) bool {
	if v.Type() != reflect.TypeFor[URL]() {
		return v.Type() == reflect.TypeFor[Secret]()
	}
	u, err := url.Parse(v.String())
	if err != nil || strings.HasPrefix(u.Scheme, "webhook+") {
		return true
	}
	_, password := u.User.Password()
	query, err := url.ParseQuery(u.RawQuery)
	query.Del("sslmode")
	return password || len(query) > 0 || err != nil
}
