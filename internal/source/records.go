package source

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// RecordShape returns the id that goes into the digests of the entity's records. When it changes, each is published again.
func (e Entity) RecordShape() string { return cmp.Or(e.KeptShape, e.Schema.ID) }

// KeyIdentities returns the identity of each key column. They stay the same when a key column is renamed or widened.
func KeyIdentities(s wire.Schema) []string {
	identities := slices.Clone(s.Key)
	for i, name := range s.Key {
		if at := s.Index(name); at >= 0 {
			identities[i] = s.Columns[at].Identity()
		}
	}
	return identities
}

// KeepsRecords reports whether every record of an earlier shape is, as it stands, a record of the current one.
func KeepsRecords(earlier, current wire.Schema) bool {
	return earlier.Engine == current.Engine && slices.Equal(earlier.Key, current.Key) && slices.Equal(earlier.Scope, current.Scope) &&
		slices.Equal(earlier.Withheld, current.Withheld) && KeepsValues(earlier.Columns, current.Columns)
}

// KeepsValues reports whether columns differ at most in nullability, and in types that admit more values with the same texts.
func KeepsValues(earlier, current []wire.Column) bool {
	return slices.EqualFunc(earlier, current, func(was, is wire.Column) bool {
		sameColumn := was.Name == is.Name && was.ID == is.ID && was.Kind == is.Kind && was.Element == is.Element
		return sameColumn && (was.Type == is.Type || admitsMore(was, is))
	})
}

func admitsMore(was, is wire.Column) bool {
	switch {
	case was.Kind == wire.Int:
		return was.Type == "smallint" && is.Type == "integer"
	case was.Kind != wire.Text:
		return false
	case strings.HasPrefix(was.Type, "enum("): // labels were appended
		return strings.HasPrefix(is.Type, strings.TrimSuffix(was.Type, ")")+",")
	}
	before := maxLength(was.Type)
	return before > 0 && maxLength(is.Type) >= before
}

var varchar = regexp.MustCompile(`^(?:character varying|varchar)\((\d+)\)$`)

// maxLength returns the length limit of a type of unpadded text, or 0 for any other type.
func maxLength(sqlType string) int {
	if m := varchar.FindStringSubmatch(sqlType); m != nil {
		length, _ := strconv.Atoi(m[1]) // the pattern admits only digits
		return length
	}
	switch sqlType {
	case "character varying", "text":
		return math.MaxInt32 - 2
	case "mediumtext":
		return math.MaxInt32 - 1
	case "longtext":
		return math.MaxInt32
	}
	return 0
}
