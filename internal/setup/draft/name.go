package draft

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// maxNameBytes leaves room for a number within the limit of a config's names.
const maxNameBytes = 54

var (
	namePart  = regexp.MustCompile("\"(?:[^\"]|\"\")*\"|`(?:[^`]|``)*`|[^.]+")
	notInName = regexp.MustCompile(`[^\pL\pN_]+`)
)

// parts splits a table's SQL name at its dots, and unquotes each part.
func parts(sqlName string) []string {
	all := namePart.FindAllString(sqlName, -1)
	for i, part := range all {
		if quote := part[:1]; len(part) > 1 && (quote == `"` || quote == "`") {
			all[i] = strings.ReplaceAll(part[1:len(part)-1], quote+quote, quote)
		}
	}
	return all
}

// simple returns a name that serves in a config, in a topic and as a table of any target.
func simple(text, fallback string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "_"), "_")
	if first, _ := utf8.DecodeRuneInString(name); unicode.IsDigit(first) {
		name = "t_" + name // SQL would need it quoted
	}
	return cmp.Or(strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], ""), fallback)
}

// entityNames gives each table a name of its own. A table whose name is simple already keeps it.
func entityNames(tables []source.Table) []string {
	names := make([]string, len(tables))
	taken := map[string]bool{}
	for i, t := range tables {
		if name := strings.Join(parts(t.Name), "."); name == simple(name, "") {
			names[i] = name
			taken[name] = true
		}
	}
	for i, t := range tables {
		if names[i] != "" {
			continue
		}
		stem := simple(strings.Join(parts(t.Name), "_"), "table")
		names[i] = stem
		for n := 2; taken[names[i]]; n++ {
			names[i] = fmt.Sprint(stem, "_", n)
		}
		taken[names[i]] = true
	}
	return names
}

// hubName derives a hub's name from the database in a URL that checkURLs has accepted.
func hubName(address config.URL) string {
	u, _ := url.Parse(string(address))
	return simple(u.Path, "main")
}
