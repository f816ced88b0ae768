package discover

import (
	"strings"
	"unicode"

	"github.com/tidings/tidings/internal/source"
)

// tableIndex finds the listed table that a config means, however it spells it: kid, public.kid or KID.
type tableIndex struct {
	fold    func(bare string) string // what the engine does to a name without quotes
	exact   map[string]string        // by each way to write a table, the name that it is listed under
	anyCase map[string]string        // the same in lower case, where the engine may ignore case

	database string // the only one that MySQL lists
}

func newTableIndex(engine string, tables []source.Table) tableIndex {
	index := tableIndex{fold: lowerASCII, exact: map[string]string{}}
	if engine == "mysql" {
		index.fold = func(bare string) string { return bare }
		index.anyCase = map[string]string{}
	}
	for _, t := range tables {
		for _, key := range []string{indexKey(Parts(t.Name)), indexKey([]string{t.Schema, bareName(t)})} {
			index.exact[key] = t.Name
			if index.anyCase != nil {
				index.database = t.Schema
				index.anyCase[strings.ToLower(key)] = t.Name
			}
		}
	}
	return index
}

// find returns the name that a table is listed under, or "" if it is not listed.
func (x tableIndex) find(sqlName string) string {
	key := indexKey(splitName(sqlName, x.fold))
	if name, listed := x.exact[key]; listed {
		return name
	}
	return x.anyCase[strings.ToLower(key)]
}

// isGone reports whether a table would be listed if it existed, and is not.
func (x tableIndex) isGone(sqlName string) bool {
	parts := Parts(sqlName)
	elsewhere := x.database != "" && len(parts) > 1 && !strings.EqualFold(parts[0], x.database)
	return !elsewhere && x.find(sqlName) == ""
}

// indexKey leaves out the database that PostgreSQL allows before the schema.
func indexKey(parts []string) string { return strings.Join(parts[max(0, len(parts)-2):], "\x00") }

func bareName(t source.Table) string {
	parts := Parts(t.Name)
	return parts[len(parts)-1]
}

func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return r
		}
		return unicode.ToLower(r)
	}, text)
}
