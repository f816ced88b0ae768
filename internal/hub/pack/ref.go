package pack

import (
	"strings"

	"github.com/tidings/tidings/client/wire"
)

const refSeparator = "~"

// NewRef returns the reference of a large body. It names the body's shape, which tells the feed what to hide in it.
func NewRef(id, schema string) string { return wire.LargePath + id + refSeparator + schema }

// SchemaOfRef returns the id of the shape that a reference names, or "" if it names none.
func SchemaOfRef(ref string) string {
	_, schema, _ := strings.Cut(ref, refSeparator)
	return schema
}
