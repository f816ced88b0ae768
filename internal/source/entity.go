package source

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// Entity is a definition with the columns and key that it had when it was applied. Revisions store it as JSON.
type Entity struct {
	config.Entity
	Schema wire.Schema `json:"schema"`

	// Selected is what Read yields: the schema's columns, then the scope and rversion columns outside them.
	Selected []wire.Column `json:"selected"`

	// Computed says that the query makes a key column that the table lacks. The table is then only
	// watched, and a load takes the keys from the query.
	Computed bool `json:"computed,omitzero"`

	// SharedSince is the revision from which the entity has been shared without a break, or 0 if it is not shared.
	SharedSince int `json:"shared_since,omitzero"`

	// Padded lists the scope columns of PostgreSQL's char(n), whose padding is no part of a scope.
	Padded []string `json:"padded,omitempty"`

	// KeptShape is the id of an earlier shape whose records fit this one, and so were not published again. See RecordShape.
	KeptShape string `json:"kept_shape,omitzero"`

	// Layout is what later columns are compared with, to tell a rename from a drop and an add.
	Layout Layout `json:"layout,omitzero"`

	// Rows and Bytes estimate the table's size. They are not stored.
	Rows  int64 `json:"-"`
	Bytes int64 `json:"-"`

	// Held lists the new columns that the schema leaves out because nobody has named them. It is not stored.
	Held []string `json:"-"`
}

// NewEntity validates a definition and builds its schema, given the columns of its query or table and the table's primary key.
func NewEntity(def config.Entity, engine string, available []wire.Column, primaryKey []string) (Entity, error) {
	key := def.Key
	if len(key) == 0 {
		key = primaryKey
	}
	if len(key) == 0 {
		return Entity{}, Broken(`table %s has no primary key; add one or set "key"`, def.Table)
	}
	var rversion []string
	if def.RVersion != "" {
		rversion = []string{def.RVersion}
	}
	all := wire.Schema{Columns: available}
	for i, c := range available {
		if all.Index(c.Name) != i {
			return Entity{}, Broken("the query returns column %q twice; rename one with AS", c.Name)
		}
	}
	published := func(name string) bool {
		return (len(def.Columns) == 0 || slices.Contains(def.Columns, name) || slices.Contains(key, name)) &&
			!slices.Contains(def.Exclude, name)
	}
	for _, use := range []struct {
		setting   string
		columns   []string
		published bool // the columns must be published
	}{
		{setting: "key", columns: key, published: true},
		{setting: "scope", columns: def.Scope},
		{setting: "columns", columns: def.Columns, published: true},
		{setting: "exclude", columns: def.Exclude},
		{setting: "critical", columns: def.Critical},
		{setting: "content", columns: def.Content, published: true},
		{setting: "rversion", columns: rversion},
	} {
		for _, name := range use.columns {
			if all.Index(name) < 0 {
				return Entity{}, Broken("%q names column %q, which is missing; the columns are %s", use.setting, name, names(available))
			}
			if use.published && !published(name) {
				return Entity{}, Broken("%q names column %q, which is not published; publish it or take it out of %q",
					use.setting, name, use.setting)
			}
		}
	}

	schema := wire.Schema{Entity: def.Name, Code: def.Code, Engine: engine, Key: key, Scope: def.Scope}
	var hidden []wire.Column
	for _, c := range available {
		switch {
		case published(c.Name):
			schema.Columns = append(schema.Columns, c)
		case slices.Contains(def.Scope, c.Name) || c.Name == def.RVersion:
			hidden = append(hidden, c)
		}
	}
	e := Entity{Entity: def, Schema: schema.Identified(), Selected: slices.Concat(schema.Columns, hidden)}
	for _, name := range def.Scope {
		if strings.HasPrefix(available[all.Index(name)].Type, "character(") {
			e.Padded = append(e.Padded, name)
		}
	}
	return e, nil
}

// ScopeLevel returns the level of a scope that a value of its i-th column stands for.
func (e *Entity) ScopeLevel(i int, value []byte) string {
	if slices.Contains(e.Padded, e.Scope[i]) {
		return strings.TrimRight(string(value), " ")
	}
	return string(value)
}

// SpellsPadding reports whether a scope includes the padding of a char(n) column, and so has none of the entity's records.
func (e *Entity) SpellsPadding(scope wire.Scope) bool {
	if len(e.Padded) == 0 {
		return false
	}
	for i, level := range strings.Split(string(scope), "/") {
		text, _ := url.PathUnescape(level) // a malformed level is not padded
		if i < len(e.Scope) && slices.Contains(e.Padded, e.Scope[i]) && strings.HasSuffix(text, " ") {
			return true
		}
	}
	return false
}

// PlaceKey sets Computed if the entity's table lacks a key column, and checks that the definition allows that.
func (e *Entity) PlaceKey(inTable func(column string) bool) error {
	i := slices.IndexFunc(e.Schema.Key, func(name string) bool { return !inTable(name) })
	e.Computed = i >= 0
	if !e.Computed {
		return nil
	}
	switch {
	case !slices.ContainsFunc(e.Watch, func(w config.Watch) bool { return w.Table == e.Table }):
		return Broken(`key column %q is not in table %s; name the table that holds the key, `+
			`or put %[2]s under "watch" too, with a "keys" query that computes the key`, e.Schema.Key[i], e.Table)
	case len(e.Content) > 0 || e.RVersion != "":
		return Broken(`"content" and "rversion" need the whole key in table %s, which lacks column %q; take them out`,
			e.Table, e.Schema.Key[i])
	}
	return nil
}

// Locates reports whether a column is part of the key or the scope.
func (e Entity) Locates(column string) bool {
	return slices.Contains(e.Schema.Key, column) || slices.Contains(e.Scope, column)
}

// Tables returns the entity's table, and then the others that it watches.
func (e Entity) Tables() []string {
	tables := []string{e.Table}
	for _, w := range e.Watch {
		if !slices.Contains(tables, w.Table) {
			tables = append(tables, w.Table)
		}
	}
	return tables
}

// Broken formats a BrokenError. Callers add the entity's name.
func Broken(format string, args ...any) error {
	return &BrokenError{Reason: fmt.Sprintf(format, args...)}
}

func names(columns []wire.Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = c.Name
	}
	return strings.Join(list, ", ")
}
