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

// Replace puts what with returns in the place of each :name, or :"name" for one that needs quoting.
// Strings, quoted names, comments, :: casts and array slices such as a[1:n] stay as they are.
func (s Syntax) Replace(query string, with func(name string) string) string {
	var out strings.Builder
	for afterWord := false; query != ""; {
		n := s.token(query)
		token := query[:n]
		if query = query[n:]; token == ":" && query != "" && !afterWord {
			if name, length := s.name(query); length > 0 {
				token, query = with(name), query[length:]
			}
		}
		out.WriteString(token)
		afterWord = token != "" && isWordByte(token[0]) && strings.HasPrefix(query, ":") && isOpenBracket(out.String())
	}
	return out.String()
}

func isOpenBracket(text string) bool {
	return strings.LastIndexByte(text, '[') > strings.LastIndexByte(text, ']')
}

// name reads the name that text starts with, if any.
func (s Syntax) name(text string) (name string, length int) {
	n, first := s.token(text), text[:1]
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
		return quoted(text, s == MySQL)
	case s == MySQL && starts("`"):
		return quoted(text, false)
	case s == Postgres && (starts("E'") || starts("e'")):
		return 1 + quoted(text[1:], true)
	case starts("--") && (s == Postgres || len(text) == 2 || text[2] <= ' '), s == MySQL && starts("#"):
		return through(text, 1, "\n")
	case starts("/*") && s == MySQL:
		return through(text, 2, "*/")
	case starts("/*"):
		return nestedComment(text)
	case s == Postgres && starts("$") && dollarTag.MatchString(text):
		tag := dollarTag.FindString(text)
		return through(text, len(tag), tag)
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

// through returns the place after the first end at or past from, or the length of text.
func through(text string, from int, end string) int {
	if i := strings.Index(text[from:], end); i >= 0 {
		return from + i + len(end)
	}
	return len(text)
}

func quoted(text string, backslashes bool) int {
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

func nestedComment(text string) int {
	for i, depth := 0, 0; i+1 < len(text); i++ {
		switch text[i : i+2] {
		case "/*":
			i, depth = i+1, depth+1
		case "*/":
			if i, depth = i+1, depth-1; depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}
