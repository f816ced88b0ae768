package config

import (
	"slices"
	"strings"
)

// Rule turns an entity's records into rows of one target table.
type Rule struct {
	Entity      string   `json:"entity"`
	Description string   `json:"description,omitempty"`
	Table       string   `json:"table,omitempty"` // default: the entity's name
	Where       string   `json:"where,omitempty"`
	Each        string   `json:"each,omitempty"`    // an expression for a list: one row for each item
	Key         []string `json:"key,omitempty"`     // the target columns that identify a row
	Columns     []Column `json:"columns,omitempty"` // default: every column, under its own name
	Create      bool     `json:"create,omitzero"`

	Delete  Deletion `json:"delete,omitempty"`
	Deleted []Column `json:"deleted,omitempty"` // what a soft delete writes
}

// Deletion says what becomes of a row that its record no longer produces.
type Deletion string

// The kinds of deletion. The default is DeleteHard.
const (
	DeleteHard   Deletion = "hard"
	DeleteSoft   Deletion = "soft"
	DeleteIgnore Deletion = "ignore"
)

// Column gives one target column its value.
type Column struct {
	Name        string `json:"name" config:"name"`
	Value       string `json:"value" config:"short"`  // an expression
	Description string `json:"description,omitempty"` // its business meaning
}

// rule checks a rule's form. Its expressions need the entity's schema, so package rule checks them.
func (v *validator) rule(path string, r Rule, local bool) {
	v.require(r.Entity != "", path+".entity", "missing; name the entity that this rule applies")
	if r.Entity != "" && local && !r.IsWildcard() {
		v.knownEntity(path+".entity", r.Entity)
	}
	knownDeletion := slices.Contains([]Deletion{"", DeleteHard, DeleteSoft, DeleteIgnore}, r.Delete)
	v.require(knownDeletion, path+".delete", "must be hard, soft or ignore")
	if knownDeletion {
		v.require(r.Delete != DeleteSoft || len(r.Deleted) > 0, path+".deleted",
			`missing; say what a soft delete writes, such as deleted: {removed_at: now()}`)
		v.require(r.Delete == DeleteSoft || len(r.Deleted) == 0, path+".deleted",
			`has no use without "delete: soft"; add that, or remove this key`)
	}
	// An empty value must not be treated as an absent key, which would let every row or column through.
	given := func(key string) bool {
		_, ok := v.places[path+"."+key]
		return ok
	}
	v.require(!given("where") || strings.TrimSpace(r.Where) != "", path+".where",
		"is empty; give a condition, in quotes if it starts with ! or #, or leave the key out to mean every record")
	v.require(!given("each") || strings.TrimSpace(r.Each) != "", path+".each", "is empty; give a list, or leave the key out")
	v.require(!given("columns") || len(r.Columns) > 0, path+".columns", "is empty; name columns, or leave the key out to mean all")
	v.require(r.Each == "" || len(r.Columns) > 0, path+".each", `needs "columns" that use item or index`)
	v.columns(path+".columns", r.Columns)
	v.columns(path+".deleted", r.Deleted)
}

func (v *validator) columns(path string, columns []Column) {
	for _, c := range columns {
		v.require(c.Name != "", path, "has a column without a name; name it")
		v.require(c.Value != "", path+"."+c.Name, `has no value; give an expression, null, or '""' for empty text`)
	}
}
