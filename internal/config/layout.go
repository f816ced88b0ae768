package config

import (
	"reflect"
	"strings"
	"sync"
)

// layout describes how a struct is written in YAML. A field is given by its index, as reflect's FieldByIndex takes it.
type layout struct {
	keys    []string
	fields  [][]int // for each key, its field
	nonZero []bool  // for each key, whether a zero or empty value is refused because it looks like an absent key
	name    []int   // the field tagged config:"name", if any
	short   []int   // the field tagged config:"short", if any
}

var layouts sync.Map

func layoutOf(t reflect.Type) layout {
	if known, ok := layouts.Load(t); ok {
		return known.(layout)
	}
	var l layout
	if t.Kind() != reflect.Struct {
		return l
	}
	for _, f := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Tag.Get("config") == "short" {
			l.short = f.Index
		}
		if f.Tag.Get("config") == "name" {
			l.name = f.Index
		} else if key != "" && !f.Anonymous {
			l.keys = append(l.keys, key)
			l.fields = append(l.fields, f.Index)
			l.nonZero = append(l.nonZero, f.Tag.Get("config") == "nonempty" || reflect.Zero(f.Type).CanInt())
		}
	}
	layouts.Store(t, l)
	return l
}
