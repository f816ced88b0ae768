package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Place names one value of an item, such as rules.pupil.columns.name. The empty path stands for the item's existence.
type Place struct {
	Item
	Path string
}

// Values has each value that some definitions set, so that two edits can be compared value by value. It holds secrets.
type Values map[Place]string

// Compare orders items by kind and name.
func (i Item) Compare(other Item) int {
	return cmp.Or(strings.Compare(i.Kind, other.Kind), strings.Compare(i.Name, other.Name))
}

// Values returns the values of the entities and subscribers, and those of the hub apart from its grants.
func (d Definitions) Values() Values {
	values := Values{}
	for item, def := range d.items() {
		values.add(Place{Item: item}, def)
	}
	if d.Hub != nil {
		own := *d.Hub
		own.Entities = nil
		own.Grants = nil
		values.add(Place{Item: Item{Kind: "hub", Name: own.Name}}, reflect.ValueOf(own))
	}
	return values
}

func (p Place) below(name string) Place {
	return Place{Item: p.Item, Path: strings.TrimPrefix(p.Path+"."+name, ".")}
}

// exists is the value of a place that has others below it.
const exists = "exists"

func (values Values) add(at Place, v reflect.Value) {
	v = reflect.Indirect(v)
	if !v.IsValid() || v.IsZero() || v.Kind() == reflect.Slice && v.Len() == 0 {
		return
	}
	switch list := v.Interface().(type) {
	case []Rule:
		values.addRules(at, list)
		return
	case []Column:
		values[at] = exists
		for _, c := range list {
			values[at.below(c.Name)] = c.Value
			values.add(at.below(c.Name).below("description"), reflect.ValueOf(c.Description))
		}
		return
	case []string:
		if at.Path == "exclude" || at.Path == "columns" { // their order means nothing
			values.addSet(at, list)
			return
		}
	}
	if v.Kind() != reflect.Struct {
		text, _ := json.Marshal(v.Interface(), json.Deterministic(true)) // saving a revision reports what cannot be JSON
		values[at] = string(text)
		return
	}
	values[at] = exists
	for i := range v.NumField() {
		name, _, _ := strings.Cut(v.Type().Field(i).Tag.Get("json"), ",")
		values.add(at.below(name), v.Field(i))
	}
}

func (values Values) addSet(at Place, names []string) {
	values[at] = exists
	for _, name := range names {
		values[at.below(name)] = exists
	}
}

// addRules names a rule by its entity, so that a rule for another entity can be added before it.
func (values Values) addRules(at Place, rules []Rule) {
	seen := map[string]int{}
	for _, r := range rules {
		seen[r.Entity]++
		name := r.Entity
		if seen[r.Entity] > 1 {
			name = fmt.Sprintf("%s#%d", r.Entity, seen[r.Entity])
		}
		values.add(at.below(name), reflect.ValueOf(r))
	}
}

// Differing returns the places that other values add, change or lack, in order.
func (values Values) Differing(other Values) (places []Place) {
	for place, value := range values {
		if other[place] != value {
			places = append(places, place)
		}
	}
	for place := range other {
		if values[place] == "" {
			places = append(places, place)
		}
	}
	slices.SortFunc(places, func(a, b Place) int { return cmp.Or(a.Compare(b.Item), strings.Compare(a.Path, b.Path)) })
	return places
}

// AlteredBy reports whether other values differ at a place. A column that is left out of a list comes back
// when the whole list is left out.
func (values Values) AlteredBy(other Values, at Place) bool {
	if values[at] != other[at] {
		return true
	}
	const key = "columns"
	end := strings.LastIndex(at.Path, key+".")
	if end < 0 {
		return false
	}
	list := Place{Item: at.Item, Path: at.Path[:end+len(key)]}
	return values[list] != other[list]
}
