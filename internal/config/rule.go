package config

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
