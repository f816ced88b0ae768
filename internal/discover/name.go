package discover

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxNameBytes leaves room for a number within the limit of a config's names.
const maxNameBytes = 54

var (
	namePart  = regexp.MustCompile("\"(?:[^\"]|\"\")*\"|`(?:[^`]|``)*`|[^.\\s]+")
	notInName = regexp.MustCompile(`[^\pL\pN_]+`)
)

// Parts splits a table's SQL name at its dots, and unquotes each part.
func Parts(sqlName string) []string {
	return splitName(sqlName, func(bare string) string { return bare })
}

// splitName is Parts, with each part that has no quotes passed through fold.
func splitName(sqlName string, fold func(bare string) string) []string {
	all := namePart.FindAllString(sqlName, -1)
	for i, part := range all {
		quote := part[:1]
		if len(part) > 1 && (quote == `"` || quote == "`") {
			all[i] = strings.ReplaceAll(part[1:len(part)-1], quote+quote, quote)
		} else {
			all[i] = fold(part)
		}
	}
	return all
}

// Simple returns a name that serves in a config, in a topic and as a table of any target.
func Simple(text, fallback string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "_"), "_")
	if first, _ := utf8.DecodeRuneInString(name); unicode.IsNumber(first) {
		name = "t_" + name // SQL would need it quoted
	}
	return cmp.Or(strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], ""), fallback)
}

// Stem returns the name that a table's entity gets unless another has it.
func Stem(sqlName string) string { return Simple(strings.Join(Parts(sqlName), "_"), "table") }

// assignNames names the candidates that have no name yet, and marks those names as taken.
// Of two with one stem, the table that is called exactly so gets it.
func assignNames(candidates []Candidate, taken map[string]bool) {
	for _, exactOnly := range []bool{true, false} {
		for i, c := range candidates {
			if c.Name != "" {
				continue
			}
			stem := Stem(c.Table)
			if exactOnly && (taken[stem] || stem != strings.Join(Parts(c.Table), ".")) {
				continue
			}
			name := stem
			for n := 2; taken[name]; n++ {
				name = fmt.Sprint(stem, "_", n)
			}
			candidates[i].Name = name
			taken[name] = true
		}
	}
}
