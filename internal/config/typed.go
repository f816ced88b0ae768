package config

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The kinds of item.
const (
	EntityItem     = "entity"
	SubscriberItem = "subscriber"
)

// typedFile replaces the file name in a problem with text that was typed in the console.
const typedFile = "text"

var typedPlace = regexp.MustCompile(`^` + typedFile + `:(\d+): `)

// TypedLine splits a problem into a line number and a message. The line is empty if the problem is not in the typed text.
func TypedLine(problem string) (line, message string) {
	if m := typedPlace.FindStringSubmatch(problem); m != nil {
		return strings.TrimPrefix(m[1], "0"), problem[len(m[0]):]
	}
	return "", problem
}

// Item names an entity or a subscriber.
type Item struct{ Kind, Name string }

func (i Item) path() string {
	if i.Kind == EntityItem {
		return "hub.entities." + i.Name
	}
	return "subscribers." + i.Name
}

// items returns the definition of each entity and subscriber.
func (d Definitions) items() map[Item]reflect.Value {
	items := map[Item]reflect.Value{}
	for i := 0; d.Hub != nil && i < len(d.Hub.Entities); i++ {
		items[Item{Kind: EntityItem, Name: d.Hub.Entities[i].Name}] = reflect.ValueOf(&d.Hub.Entities[i]).Elem()
	}
	for i := range d.Subscribers {
		items[Item{Kind: SubscriberItem, Name: d.Subscribers[i].Name}] = reflect.ValueOf(&d.Subscribers[i]).Elem()
	}
	return items
}

// Differing returns the items that other definitions add, change or lack, entities first.
func (d Definitions) Differing(other Definitions) (differing []Item) {
	ours := d.items()
	theirs := other.items()
	for item, def := range ours {
		if !theirs[item].IsValid() || !reflect.DeepEqual(def.Interface(), theirs[item].Interface()) {
			differing = append(differing, item)
		}
		delete(theirs, item)
	}
	for item := range theirs {
		differing = append(differing, item)
	}
	slices.SortFunc(differing, func(a, b Item) int { return strings.Compare(a.Kind+a.Name, b.Kind+b.Name) })
	return differing
}

// Text returns an item as YAML that Typed accepts, with Kept in place of its secrets, or "" if there is no such
// item. The function hide removes the secrets from each rule.
func (d Definitions) Text(item Item, hide func(Rule) Rule) (string, error) {
	def, exists := d.items()[item]
	if !exists {
		return "", nil
	}
	e := encoder{rule: func(r Rule) Rule { return hide(r).Escaped() }, variables: map[string]int{}}
	root := e.encode(def, "")
	s, _ := reflect.TypeAssert[Subscriber](def)
	eachValue(root, "", func(key string, n *yaml.Node) {
		switch {
		case !strings.HasPrefix(n.Value, "${"): // all but the encoder's own variables are escaped
			n.Value = strings.ReplaceAll(n.Value, "$${", "${")
		case key == "target":
			n.Value = s.Target.shown()
		case key == "feed":
			n.Value = s.Feed.shown()
		default:
			n.Value = Kept
		}
	})
	var text strings.Builder
	enc := yaml.NewEncoder(&text)
	enc.SetIndent(2)
	err := errors.Join(enc.Encode(root), enc.Close())
	return text.String(), err
}

// eachValue visits the scalars and aliases below a node that are not keys, each with its nearest key.
func eachValue(n *yaml.Node, key string, visit func(key string, n *yaml.Node)) {
	if n.Kind == yaml.ScalarNode || n.Kind == yaml.AliasNode {
		visit(key, n)
	}
	for i, child := range n.Content {
		if n.Kind != yaml.MappingNode {
			eachValue(child, key, visit)
		} else if i%2 == 1 {
			eachValue(child, n.Content[i-1].Value, visit)
		}
	}
}

// Typed returns a file with these settings and some definitions, in which an item is added or replaced
// by text that someone has typed. Unlike Load it reads no variable and no file, and it accepts no
// address that would make a driver read one. Every failure is an *Error.
func (s Settings) Typed(base Definitions, item Item, text string) (*File, error) {
	f := s.With(base)
	root, err := parseTyped(text)
	if err != nil {
		return nil, &Error{Problems: []string{err.Error()}}
	}
	d := decoder{file: typedFile, places: f.places, exclamations: findExclamations(text)}
	v := validator{File: f}
	switch {
	case item.Kind == SubscriberItem:
		typed := Subscriber{Name: item.Name}
		d.decode(root, reflect.ValueOf(&typed).Elem(), item.path())
		v.typedSubscriber(&typed, base.subscriber(item.Name))
		v.require(typed.Target == base.subscriber(item.Name).Target || !typed.Target.namesCA(), item.path()+".target",
			`"ca" is a file on the server, so only a config file can name one; use tidings apply`)
		f.Subscribers = replaced(base.Subscribers, typed, func(s Subscriber) bool { return s.Name == item.Name })
	case base.Hub == nil:
		v.fail("", "this site has no hub, and so no entities")
	default:
		typed := Entity{Name: item.Name}
		d.decode(root, reflect.ValueOf(&typed).Elem(), item.path())
		f.Hub = new(*base.Hub)
		f.Hub.Entities = replaced(base.Hub.Entities, typed, func(e Entity) bool { return e.Name == item.Name })
	}
	if len(d.problems) > 0 {
		return nil, &Error{Problems: d.problems}
	}
	return f.checked(v.problems)
}

// namesCA reports whether a URL has the parameter ca=PATH. A webhook's query is only passed on, so it does not count.
func (u URL) namesCA() bool {
	parsed, err := url.Parse(string(u))
	return err == nil && !strings.HasPrefix(parsed.Scheme, "webhook+") && parsed.Query().Has("ca")
}

// Without returns a validated file with these settings and the base definitions, less one item.
func (s Settings) Without(base Definitions, item Item) (*File, error) {
	f := s.With(base)
	f.Subscribers = slices.DeleteFunc(slices.Clone(base.Subscribers), func(s Subscriber) bool {
		return item == Item{Kind: SubscriberItem, Name: s.Name}
	})
	if base.Hub != nil {
		f.Hub = new(*base.Hub)
		f.Hub.Entities = slices.DeleteFunc(slices.Clone(base.Hub.Entities), func(e Entity) bool {
			return item == Item{Kind: EntityItem, Name: e.Name}
		})
	}
	return f.checked(nil)
}

// Restored returns a validated file with the entities and subscribers of an earlier revision. The rest of the hub stays
// as in base, so a revoked grant does not come back. A secret whose address is unchanged also stays as in base.
func (s Settings) Restored(base, earlier Definitions) (*File, error) {
	f := s.With(Definitions{Subscribers: slices.Clone(earlier.Subscribers)})
	if base.Hub != nil && earlier.Hub != nil {
		f.Hub = new(*base.Hub)
		f.Hub.Entities = earlier.Hub.Entities
	}
	current := base.items()
	for i := range f.Subscribers {
		if def, stays := current[Item{Kind: SubscriberItem, Name: f.Subscribers[i].Name}]; stays {
			f.Subscribers[i].renewSecrets(def.Interface().(Subscriber))
		}
	}
	return f.checked(nil)
}

// With returns a file with these settings and some definitions, unchecked. Its problems are located in the typed text.
func (s Settings) With(defs Definitions) *File {
	return &File{Settings: s, Definitions: defs, places: places{"": {file: typedFile}}}
}

// checked returns the file, unless it has the given problems or fails validation.
func (f *File) checked(problems []string) (*File, error) {
	if len(problems) == 0 {
		problems = f.validate()
	}
	if len(problems) > 0 {
		return nil, &Error{Problems: problems}
	}
	return f, nil
}

func (d Definitions) subscriber(name string) Subscriber {
	if i := slices.IndexFunc(d.Subscribers, func(s Subscriber) bool { return s.Name == name }); i >= 0 {
		return d.Subscribers[i]
	}
	return Subscriber{}
}

// replaced returns a copy of a list with an item in place of the one that matches, or at its end.
func replaced[T any](list []T, item T, matches func(T) bool) []T {
	i := slices.IndexFunc(list, matches)
	if i < 0 {
		return append(slices.Clip(list), item)
	}
	return slices.Replace(slices.Clone(list), i, i+1, item)
}

// parseTyped escapes every value, so that the decoder finds no variable in it. It refuses aliases, which
// could make a value of a key.
func parseTyped(text string) (*yaml.Node, error) {
	if estimateNodes([]byte(text)) > maxTypedNodes {
		return nil, fmt.Errorf("the text has more than %d keys and values; put it in a file, and use tidings apply", maxTypedNodes)
	}
	var doc, second yaml.Node
	documents := yaml.NewDecoder(strings.NewReader(text))
	switch err := documents.Decode(&doc); {
	case errors.Is(err, io.EOF):
		return nil, errors.New("the text is empty; write the definition as in a config file")
	case err != nil:
		if line, problem := fullWidthCause(text); problem != "" {
			return nil, fmt.Errorf("%s:%d: %s", typedFile, line, problem)
		}
		return nil, fmt.Errorf("%s; indent with spaces, and quote values that hold ': ' or '#'", strings.TrimPrefix(err.Error(), "yaml: "))
	case !errors.Is(documents.Decode(&second), io.EOF):
		return nil, errors.New("the text has a second YAML document; remove the '---'")
	}
	var err error
	eachValue(doc.Content[0], "", func(_ string, n *yaml.Node) {
		n.Value = escapeVariables(n.Value)
		if n.Kind == yaml.AliasNode {
			err = fmt.Errorf("line %d: aliases work only in files; write the value out", n.Line)
		}
	})
	return doc.Content[0], err
}
