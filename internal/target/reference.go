package target

import "github.com/tidings/tidings/client/wire"

// Reference names the row of a table that has these values, as a foreign key does.
type Reference struct {
	Table   string // as Describe names it
	Columns []string
	Key     wire.Key
}
