package wire

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

// Kind is a column's type as every engine sees it. It fixes the one text that each value has,
// and whether JSON carries that text bare or as a string.
type Kind string

// The kinds. A value that a kind's usual form cannot express keeps its engine's own text, such as
// "infinity", "0044-03-15 BC" or "0000-00-00", so that no value is altered.
const (
	Bool      Kind = "bool"      // true, false
	Int       Kind = "int"       // a number of at most 32 bits
	BigInt    Kind = "bigint"    // "9007199254740993"; may be unsigned
	Decimal   Kind = "decimal"   // "1.10", "NaN", "Infinity", "-Infinity"
	Float     Kind = "float"     // the shortest number that reads back the same, or "NaN", "Infinity", "-Infinity"
	Text      Kind = "text"      // any string, NUL included
	Bytes     Kind = "bytes"     // standard padded base64
	UUID      Kind = "uuid"      // lower case, with hyphens
	Date      Kind = "date"      // "2024-03-05"
	Time      Kind = "time"      // "08:00:00.000123"
	Timestamp Kind = "timestamp" // "2024-03-05T08:00:00.000123", in no zone
	Instant   Kind = "instant"   // "2024-03-05T00:00:00.000123Z", always in UTC
	JSON      Kind = "json"      // the document's text as a string, so that its null differs from NULL
	Array     Kind = "array"     // a PostgreSQL array literal: "{1,2,NULL}"
	Other     Kind = "other"     // the engine's own text for intervals, ranges, addresses and the like
)

// Column describes one member of an entry's data.
type Column struct {
	Name     string `json:"name"`
	Kind     Kind   `json:"kind"`
	Element  Kind   `json:"element,omitzero"` // of an Array
	Type     string `json:"type"`             // as its database writes it: "numeric(5,2)"
	Nullable bool   `json:"nullable"`

	// ID is set where the name does not identify the column: after a rename, or when the name was once another column's.
	ID string `json:"id,omitzero"`
}

// Identity stays the same when a column is renamed, and is never that of another column of its entity.
func (c Column) Identity() string { return cmp.Or(c.ID, c.Name) }

// Schema is one shape of an entity.
type Schema struct {
	ID      string   `json:"id"`
	Entity  string   `json:"entity"`
	Code    int      `json:"code,omitzero"` // the business type that follows the first digit of an entry's type
	Engine  string   `json:"engine"`        // whose type names the columns use: "postgres" or "mysql"
	Columns []Column `json:"columns"`
	Key     []string `json:"key"`           // the columns behind the parts of an entry's key
	Scope   []string `json:"scope"`         // the columns behind the levels of the scope, published or not
	Via     []string `json:"via,omitempty"` // the hubs that the entity has come through, starting at its origin

	// Events says that the entity is a stream of events. An entry's data is then the application's own
	// object, and the columns are what rules see of it.
	Events bool `json:"events,omitzero"`

	// Withheld has the identities of columns that were once published, and are now kept back. Consumers must erase
	// their values. A column that the source has dropped is not among them.
	Withheld []string `json:"withheld,omitempty"`
}

// Identified returns s with the ID that its content determines.
func (s Schema) Identified() Schema {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%q %q %q %q", s.Entity, s.Engine, s.Key, s.Scope)
	for _, c := range s.Columns {
		_, _ = fmt.Fprintf(sum, " %q %q %q %q %t", c.Name, c.Kind, c.Element, c.Type, c.Nullable)
		if c.ID != "" {
			_, _ = fmt.Fprintf(sum, "=%q", c.ID)
		}
	}
	if len(s.Withheld) > 0 {
		_, _ = fmt.Fprintf(sum, " -%q", s.Withheld)
	}
	s.ID = hex.EncodeToString(sum.Sum(nil)[:4])
	return s
}

// Find returns the index in Columns of the column with an identity, or -1.
func (s Schema) Find(identity string) int {
	return slices.IndexFunc(s.Columns, func(c Column) bool { return c.Identity() == identity })
}

// Index returns the index of a column in Columns, or -1.
func (s Schema) Index(column string) int {
	return slices.IndexFunc(s.Columns, func(c Column) bool { return c.Name == column })
}
