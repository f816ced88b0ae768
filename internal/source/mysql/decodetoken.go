package mysql

import (
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
)

// sqlToken is a keyword or a name, with its qualifier, or else a parenthesis. Other punctuation and constants have no token.
type sqlToken struct {
	qualifier, text string
	quoted          bool
}

// is reports whether the token is one of the keywords or parentheses.
func (t sqlToken) is(words ...string) bool {
	return !t.quoted && t.qualifier == "" && slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, t.text) })
}

type sqlTokens []sqlToken

// readings returns a statement's tokens under each sql_mode that matters: a backslash may or may not escape a quote.
func readings(text string) []sqlTokens {
	if strings.Contains(text, `\`) {
		return []sqlTokens{tokenize(text, true), tokenize(text, false)}
	}
	return []sqlTokens{tokenize(text, true)}
}

// tokenize takes text in double quotes for a name, and reads the comments that a server runs.
func tokenize(text string, backslashEscapes bool) (tokens sqlTokens) {
	var afterName, qualified bool
	add := func(name string, quoted bool) {
		token := sqlToken{text: name, quoted: quoted}
		if qualified {
			token.qualifier = tokens[len(tokens)-1].text
			tokens = tokens[:len(tokens)-1]
		}
		tokens = append(tokens, token)
		afterName, qualified = true, false
	}
	for text != "" {
		switch c := text[0]; {
		case strings.HasPrefix(text, "/*!"), strings.HasPrefix(text, "/*M!"):
			_, text, _ = strings.Cut(text, "!")
			text = strings.TrimLeft(text, "0123456789")
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		case c == '#', strings.HasPrefix(text, "--") && (len(text) == 2 || text[2] <= ' '):
			_, text, _ = strings.Cut(text, "\n")
		case c == '\'':
			_, text = cutQuoted(text, backslashEscapes)
			afterName, qualified = false, false
		case c == '`', c == '"':
			var name string
			name, text = cutQuoted(text, backslashEscapes && c == '"')
			add(strings.ReplaceAll(name, string([]byte{c, c}), string(c)), true)
		case isWordByte(c):
			end := 1
			for end < len(text) && isWordByte(text[end]) {
				end++
			}
			if qualified || strings.Trim(text[:end], "0123456789") != "" {
				add(text[:end], false)
			} else {
				afterName = false
			}
			text = text[end:]
		case c <= ' ':
			text = text[1:]
		default:
			if c == '(' || c == ')' {
				tokens = append(tokens, sqlToken{text: text[:1]})
			}
			afterName, qualified = false, afterName && c == '.'
			text = text[1:]
		}
	}
	return tokens
}

func isWordByte(c byte) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '_' || c == '$' || c >= 0x80
}

// cutQuoted returns what is within the quotes that start a text, and what follows them.
func cutQuoted(text string, backslashEscapes bool) (within, rest string) {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == '\\' && backslashEscapes, text[i] == quote && i+1 < len(text) && text[i+1] == quote:
			i++
		case text[i] == quote:
			return text[1:i], text[i+1:]
		}
	}
	return text[1:], ""
}

func (ts sqlTokens) startsWith(words ...string) bool { return len(ts) > 0 && ts[0].is(words...) }

func (ts sqlTokens) contains(words ...string) bool {
	return slices.ContainsFunc(ts, func(t sqlToken) bool { return t.is(words...) })
}

// skip drops the keywords from the start.
func (ts sqlTokens) skip(words ...string) sqlTokens {
	for ts.startsWith(words...) {
		ts = ts[1:]
	}
	return ts
}

// cut splits the tokens around the first of the keywords that is outside parentheses.
func (ts sqlTokens) cut(words ...string) (before, after sqlTokens) {
	depth := 0
	for i, t := range ts {
		switch {
		case t.is("("):
			depth++
		case t.is(")"):
			depth--
		case depth == 0 && t.is(words...):
			return ts[:i], ts[i+1:]
		}
	}
	return ts, nil
}

func (ts sqlTokens) first() sqlTokens { return ts[:min(1, len(ts))] }

// names returns every token that may be a name, taking one without a qualifier to be in a database.
func (ts sqlTokens) names(database string) (names []mysqldb.Table) {
	for _, t := range ts {
		switch {
		case t.qualifier != "":
			names = append(names, mysqldb.Table{Database: t.qualifier, Name: t.text})
		case !t.is("(", ")"):
			names = append(names, mysqldb.Table{Database: database, Name: t.text})
		}
	}
	return names
}

// calls returns the names that may be those of routines.
func (ts sqlTokens) calls() (called sqlTokens) {
	for i := 1; i < len(ts); i++ {
		isTable := ts[i-1].is("INTO", "TABLE")
		if ts[i-1].is("CALL") || ts[i+1:].startsWith("(") && !isTable && !ts[i].is("(", ")", "VALUES", "VALUE") {
			called = append(called, ts[i])
		}
	}
	return called
}
