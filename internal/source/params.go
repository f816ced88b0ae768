package source

import (
	"regexp"
	"slices"
	"strings"
)

// Syntax is one engine's way to write strings, quoted names and comments.
type Syntax int

// The syntaxes.
const (
	Postgres Syntax = iota
	MySQL
)

// Parameters returns the distinct names of a watch query's parameters, in the order of first use.
func (s Syntax) Parameters(query string) []string {
	var found []string
	s.Replace(query, func(name string) string {
		if !slices.Contains(found, name) {
			found = append(found, name)
		}
		return ""
	})
	return found
}

// Replace substitutes with(name) for each parameter: :name, or :"name" for one that needs quoting.
// Strings, quoted names, comments, :: casts and array slices such as a[1:n] stay as they are.
func (s Syntax) Replace(query string, with func(name string) string) string {
	var out strings.Builder
	inSlice := false // the next colon separates the bounds of an array slice
	for query != "" {
		n := s.token(query)
		token := query[:n]
		query = query[n:]
		if token == ":" && query != "" && !inSlice {
			if name, length := s.name(query); length > 0 {
				token = with(name)
				query = query[length:]
			}
		}
		out.WriteString(token)
		inSlice = token != "" && isWordByte(token[0]) && strings.HasPrefix(query, ":") && isOpenBracket(out.String())
	}
	return out.String()
}

func isOpenBracket(text string) bool {
	return strings.LastIndexByte(text, '[') > strings.LastIndexByte(text, ']')
}

// name reads the name that text starts with, if any.
func (s Syntax) name(text string) (name string, length int) {
	n := s.token(text)
	first := text[:1]
	switch {
	case n > 2 && (first == `"` || first == "`" && s == MySQL):
		return strings.ReplaceAll(text[1:n-1], first+first, first), n
	case isWordByte(text[0]) && !strings.Contains("0123456789$", first) && text[n-1] != '\'':
		return text[:n], n
	}
	return "", 0
}

var dollarTag = regexp.MustCompile(`^\$([\pL_][\pL\d_]*)?\$`)

// token returns the length of the string, name, comment, cast or single byte that text starts with.
func (s Syntax) token(text string) int {
	starts := func(prefix string) bool { return strings.HasPrefix(text, prefix) }
	switch {
	case starts("::"):
		return 2
	case starts("'"), starts(`"`):
		return quotedLength(text, s == MySQL)
	case s == MySQL && starts("`"):
		return quotedLength(text, false)
	case s == Postgres && (starts("E'") || starts("e'")):
		return 1 + quotedLength(text[1:], true)
	case starts("--") && (s == Postgres || len(text) == 2 || text[2] <= ' '), s == MySQL && starts("#"):
		return indexAfter(text, 1, "\n")
	case starts("/*") && s == MySQL:
		return indexAfter(text, 2, "*/")
	case starts("/*"):
		return nestedCommentLength(text)
	case s == Postgres && starts("$") && dollarTag.MatchString(text):
		tag := dollarTag.FindString(text)
		return indexAfter(text, len(tag), tag)
	}
	n := 1
	for isWordByte(text[0]) && n < len(text) && isWordByte(text[n]) {
		n++
	}
	return n
}

func isWordByte(b byte) bool {
	return b == '_' || b == '$' || b >= 0x80 || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z'
}

// indexAfter returns the index just past the first end at or after from, or the length of text if there is none.
func indexAfter(text string, from int, end string) int {
	if i := strings.Index(text[from:], end); i >= 0 {
		return from + i + len(end)
	}
	return len(text)
}

// quotedLength returns the length of the quoted string or name that text starts with.
func quotedLength(text string, backslashes bool) int {
	for i := 1; i < len(text); i++ {
		switch {
		case backslashes && text[i] == '\\', text[i] == text[0] && i+1 < len(text) && text[i+1] == text[0]:
			i++
		case text[i] == text[0]:
			return i + 1
		}
	}
	return len(text)
}

// nestedCommentLength returns the length of the block comment that text starts with. PostgreSQL lets such comments nest.
func nestedCommentLength(text string) int {
	depth := 0
	for i := 0; i+1 < len(text); i++ {
		switch text[i : i+2] {
		case "/*":
			i++
			depth++
		case "*/":
			i++
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}
