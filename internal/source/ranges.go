package source

import (
	"context"

	"github.com/tidings/tidings/client/wire"
)

// RangeReader is a Snapshot that can read an entity's rows in the order of their keys, which costs less than Keys and Read.
type RangeReader interface {
	// ReadsRanges reports whether ReadRange serves an entity.
	ReadsRanges(e Entity) bool

	// ReadRange yields what Read would for the keys that Keys would return, in their order.
	ReadRange(ctx context.Context, e Entity, after wire.Key, limit int, yield func(row [][]byte, tooLarge bool) error) error
}

// AheadScanner is a source whose Scan changes nothing that another Scan depends on. It may therefore be given a position
// that has not been stored yet, and may never be.
type AheadScanner interface {
	ScansAhead()
}
