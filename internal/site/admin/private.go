package admin

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/source"
)

// holdPrivate gives an entity its layout, and holds the columns that may have the values of a private one: one that is
// excluded, unlisted, hidden by a grant, or itself held for such a column. They stay held until an operator names them.
func (m migration) holdPrivate(e source.Entity, publish []string) (source.Entity, error) {
	e.Layout = m.now
	e.Layout.Columns = slices.Clone(m.now.Columns)
	var held []string
	for i, c := range m.now.Columns {
		offered := e.Schema.Index(c.Name) >= 0
		named := slices.Contains(publish, e.Name+"."+c.Name) || m.isNewlyNamed(e, c.Name)
		if offered && !named {
			c.HeldFor = m.privateOrigin(i)
		}
		if offered && !named && c.HeldFor == "" && !e.Locates(c.Name) { // no key is private, so a table with this one is no copy
			c.HeldFor = m.copied[c.Name]
		}
		c.Private = !offered || c.HeldFor != "" || m.isHidden(c)
		e.Layout.Columns[i] = c
		if c.HeldFor == "" {
			continue
		}
		if e.Locates(c.Name) || slices.Contains(e.Content, c.Name) {
			return e, source.Broken(`column %q may have the values of the private %q, and is in the key, "scope" or "content"; %s`,
				c.Name, c.HeldFor, source.HowToPublish(e.Name, c.Name))
		}
		held = append(held, c.Name)
	}
	return e.Holding(held), nil
}

// isNewlyNamed reports whether a definition asks for a column that the applied one did not ask for.
func (m migration) isNewlyNamed(e source.Entity, column string) bool {
	before := m.renamed(m.applied.Entity)
	listedBefore := slices.Contains(slices.Concat(before.Columns, before.Key, before.Content), column)
	return !listedBefore && namesColumn(before, e.Entity, column)
}

func (m migration) isHidden(c source.LayoutColumn) bool {
	return slices.ContainsFunc(c.Names(), func(name string) bool { return slices.Contains(m.hidden, name) })
}

// privateOrigin returns the name of a private column whose values the i-th column may have, or "".
func (m migration) privateOrigin(i int) string {
	origin := m.suspectedOrigin(i)
	name := m.now.Columns[i].Name
	if origin == name && slices.Contains(m.hidden, name) { // it has replaced a hidden column, and is hidden in turn
		return ""
	}
	return origin
}

// keepsOwner reports whether the column that had a name is still there, under that name or another.
func (m migration) keepsOwner(name string) bool {
	at := m.before.Index(name)
	return at >= 0 && m.successor(at) >= 0
}

func (m migration) suspectedOrigin(i int) string {
	c, match := m.now.Columns[i], m.matches[i]
	isPrivate := func(c source.LayoutColumn) bool { return c.Private || m.isHidden(c) }
	if match.Maybe >= 0 && isPrivate(m.before.Columns[match.Maybe]) {
		return m.before.Columns[match.Maybe].Name
	}
	var was source.LayoutColumn
	if match.Was >= 0 {
		was = m.before.Columns[match.Was]
	}
	published := match.Was >= 0 && m.applied.Schema.Find(was.Identity()) >= 0
	switch {
	case was.HeldFor != "":
		return was.HeldFor
	case was.Private && !published:
		return was.Name
	case published && m.keepsOwner(c.Name) && (was.Name == c.Name || m.now.Table != ""):
		return ""
	}
	candidates := m.now.Dropped
	if !published {
		candidates = slices.Concat(m.before.Columns, m.before.Dropped)
	}
	for _, other := range candidates {
		alike := slices.ContainsFunc(other.Names(), func(name string) bool { return isLikeName(c.Name, name) })
		if alike && isPrivate(other) && other.Identity() != c.Identity() {
			return other.Name
		}
	}
	numbered := m.now.Table != ""
	if published && numbered {
		return ""
	}
	for at, other := range m.before.Columns {
		// Without numbers, any new name may be the one that a private column has taken.
		mayBeRenamed := !numbered && !published && m.now.Index(other.Name) < 0
		if isPrivate(other) && (m.successor(at) < 0 || mayBeRenamed) && at != match.Was {
			return other.Name
		}
	}
	return ""
}

var (
	nameWord = regexp.MustCompile(`\p{Lu}+\p{Ll}*|\pL\p{Ll}*`)
	// copyWords are what migrations add to the name of a column's copy.
	copyWords = []string{"new", "old", "tmp", "temp", "copy", "bak", "backup", "next", "v"}
)

// isLikeName reports whether a name suggests a copy of a private column: password_hash_new or passwordV2 for password_hash.
func isLikeName(name, private string) bool {
	stem := func(text string) string {
		words := nameWord.FindAllString(text, -1)
		words = slices.DeleteFunc(words, func(word string) bool { return slices.Contains(copyWords, strings.ToLower(word)) })
		return " " + strings.ToLower(strings.Join(words, " ")) + " "
	}
	a, b := stem(name), stem(private)
	if strings.TrimSpace(a) == "" || strings.TrimSpace(b) == "" {
		return name == private
	}
	const distinctLetters = 6 // a shorter name is often part of another word, as pin is of shipping
	joined := strings.ReplaceAll(b, " ", "")
	inside := len(joined) >= distinctLetters && strings.Contains(strings.ReplaceAll(a, " ", ""), joined)
	return inside || strings.Contains(a, b) || strings.HasPrefix(b, a)
}
