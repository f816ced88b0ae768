package config

// Rule turns an entity's records into rows of one target table.
type Rule struct {
	Entity      string   `json:"entity"`
	Description string   `json:"description,omitempty"`
	Table       string   `json:"table,omitempty"` // default: the entity's name
	Where       string   `json:"where,omitempty"`
	Columns     []Column `json:"columns,omitempty"` // default: every column, under its own name
}

// Column gives one target column its value.
type Column struct {
	Name        string `json:"name" config:"name"`
	Value       string `json:"value" config:"short"`  // an expression
	Description string `json:"description,omitempty"` // its business meaning
}
