package config

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// Includes reports whether a pattern under "include" matches a table. Its schema and name have no quotes.
func (t Tables) Includes(schema, name string) bool { return matchesAny(t.Include, schema, name) }

// Excludes is Includes for the patterns under "exclude".
func (t Tables) Excludes(schema, name string) bool { return matchesAny(t.Exclude, schema, name) }

// matchesAny tries each pattern on the name, and one with a dot also on schema.name.
func matchesAny(patterns []string, schema, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return matches(pattern, name) || strings.Contains(pattern, ".") && matches(pattern, schema+"."+name)
	})
}

// globText drops SQL's quotes, so that an exclusion which is written as in SQL takes effect. A slash is no separator here.
var globText = strings.NewReplacer(`"`, "", "`", "", "/", "\x00")

func matches(pattern, name string) bool {
	ok, _ := path.Match(strings.ToLower(globText.Replace(pattern)), strings.ToLower(globText.Replace(name))) // validated before
	return ok
}

// separators are what people put between the names of a list.
const separators = `\s\pZ,;|，；、`

var (
	special     = regexp.MustCompile(`[\\*?\[` + separators + `]`)
	separator   = regexp.MustCompile(`[` + separators + `]`)
	literalPart = regexp.MustCompile(`\\.|"[^"]*"|` + "`[^`]*`")
)

// LiteralPattern returns a pattern in which no character of text is special.
func LiteralPattern(text string) string { return special.ReplaceAllString(text, `\$0`) }

// LooksLikeAList reports whether a pattern has a separator that is neither escaped nor in SQL's quotes.
func LooksLikeAList(pattern string) bool {
	return separator.MatchString(literalPart.ReplaceAllString(pattern, ""))
}

func (v *validator) tablePatterns(h Hub) {
	if h.Tables == nil {
		named := v.has("hub.tables")
		v.require(!named, "hub.tables", `is empty; add include: ["*"], or leave the key out`)
		return
	}
	v.require(h.Follow == nil, "hub.tables", `a relay has no tables; remove this, or name entities under "follow"`)
	v.require(len(h.Tables.Include) > 0, "hub.tables.include", `missing; list at least one pattern, such as "*"`)
	v.patterns("hub.tables.include", h.Tables.Include)
	v.patterns("hub.tables.exclude", h.Tables.Exclude)
	for _, s := range v.Subscribers {
		writesAll := slices.ContainsFunc(s.Rules, func(r Rule) bool { return r.Entity == AllEntities })
		v.require(!writesAll || !s.Target.SameDatabase(h.Source), "subscribers."+s.Name+".target",
			`is the hub's source, where "tables" would publish what the rule for "*" writes; name each entity, or use another database`)
	}
}

func (v *validator) patterns(key string, patterns []string) {
	for _, pattern := range patterns {
		_, err := path.Match(globText.Replace(pattern), "")
		v.require(err == nil && pattern != "", key,
			`%q is no pattern; write TABLE or SCHEMA.TABLE, with * for any text, ? for one character and [a-z] for one of some`, pattern)
	}
}
