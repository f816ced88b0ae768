package config

import (
	"reflect"
	"strings"
	"sync"
)

// layout is how a struct is written in YAML, by the indexes of its fields.
type layout struct {
	keys        []string
	fields      [][]int
	filled      []bool // the zero value would pass for an absent key
	name, short []int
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
			l.keys, l.fields = append(l.keys, key), append(l.fields, f.Index)
			l.filled = append(l.filled, f.Tag.Get("config") == "filled" || reflect.Zero(f.Type).CanInt())
		}
	}
	layouts.Store(t, l)
	return l
}
