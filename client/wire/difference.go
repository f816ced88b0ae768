package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// Concealed returns what Schema.Withheld has for a column that a grant hides. Only a consumer that
// knows the column can match it, so the grant is not told the names that it may not read.
func Concealed(identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return "#" + hex.EncodeToString(sum[:8])
}

// Withholds reports whether the column with an identity is kept back, so that its values must be erased.
func (s Schema) Withholds(identity string) bool {
	return slices.Contains(s.Withheld, identity) || slices.Contains(s.Withheld, Concealed(identity))
}

// Missing returns the columns of s that another shape of the entity lacks under any name.
// It leaves out those of the key, which every entry shows.
func (s Schema) Missing(other Schema) (columns []Column) {
	for _, c := range s.Columns {
		if other.Find(c.Identity()) < 0 && !slices.Contains(s.Key, c.Name) {
			columns = append(columns, c)
		}
	}
	return columns
}

// Difference is one column as two shapes have it. Before is zero for a column that was added,
// and After for one that was dropped or is withheld.
type Difference struct {
	Before, After Column
	Withheld      bool // its values must be erased
}

// Differences lists the columns that differ between two shapes of an entity, however many lie between them.
// Those that are gone come first.
func Differences(before, after Schema) (differences []Difference) {
	for _, c := range before.Columns {
		if after.Find(c.Identity()) < 0 {
			differences = append(differences, Difference{Before: c, Withheld: after.Withholds(c.Identity())})
		}
	}
	for _, c := range after.Columns {
		i := before.Find(c.Identity())
		switch {
		case i < 0:
			differences = append(differences, Difference{After: c})
		case before.Columns[i] != c:
			differences = append(differences, Difference{Before: before.Columns[i], After: c})
		}
	}
	return differences
}
