package source

import (
	"context"

	"github.com/tidings/tidings/internal/db/tabledef"
)

// DefinitionReader is an optional ability of a Source, by which a promoted target gets its tables' constraints and counters.
type DefinitionReader interface {
	// Definition reads an entity's table, named as in the config.
	Definition(ctx context.Context, table string) (tabledef.Table, error)
}

// SequenceReader is an optional ability of a Source whose engine has sequences.
type SequenceReader interface {
	// FreeSequences returns the sequences that fill no column.
	FreeSequences(ctx context.Context) ([]tabledef.Counter, error)
}
