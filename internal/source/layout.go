package source

// Layout is every column that a table or a query had, published or not.
type Layout struct {
	Table   string         `json:"table,omitzero"` // the engine's id of the table, within which the columns' numbers hold
	Columns []LayoutColumn `json:"columns,omitempty"`
}

// LayoutColumn is one column of a Layout.
type LayoutColumn struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Number int    `json:"number,omitzero"` // the engine's own id of the column, if it has one
}
