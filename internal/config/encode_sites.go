package config

import (
	"io"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
)

// ExportSites is Export for several sites, which it writes as one file with "hubs".
// At most one of them may lack a hub, and their subscribers' names must differ.
func (f *File) ExportSites(w io.Writer, sites []Definitions, hide func(Rule) Rule) error {
	whole := File{Settings: f.withoutPrivateServers()}
	for _, d := range sites {
		if d.Hub != nil {
			whole.Hubs = append(whole.Hubs, NamedHub{Name: d.Hub.Name, Hub: *d.Hub})
		}
		for _, s := range d.Subscribers {
			if d.Hub != nil {
				s.Hub = d.Hub.Name
			}
			whole.Subscribers = append(whole.Subscribers, s)
		}
	}
	if !f.has("store") && len(whole.Hubs) == 1 && whole.Hubs[0].Source == f.Store {
		whole.Store = "" // as in Export
	}
	e := encoder{rule: func(r Rule) Rule { return hide(r.Escaped()) }, variables: map[string]int{}}
	root := e.encode(reflect.ValueOf(whole), "")
	for _, h := range whole.Hubs {
		if h.TopicPrefix == "" { // left out, it would be the hub's name
			node := valueOf(valueOf(root, "hubs"), h.Name)
			node.Content = append(node.Content, textNode("topic_prefix"), textNode(""))
		}
	}
	moveToEnd(root, "subscribers")
	enc := yaml.NewEncoder(w)
	enc.SetIndent(2)
	if err := enc.Encode(root); err != nil {
		return err
	}
	return enc.Close()
}

// keyIndex returns where a mapping's content has a key, or -1.
func keyIndex(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// valueOf returns the value of a key that a mapping is known to have.
func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	return mapping.Content[keyIndex(mapping, key)+1]
}

func moveToEnd(mapping *yaml.Node, key string) {
	if i := keyIndex(mapping, key); i >= 0 {
		mapping.Content = slices.Concat(mapping.Content[:i], mapping.Content[i+2:], mapping.Content[i:i+2])
	}
}
