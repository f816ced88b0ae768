package wire

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Scope is where a record belongs, written as in a topic: "5101/07/101". The empty scope is the
// root, which contains every other.
type Scope string

// NewScope joins levels into a scope. Trailing empty levels are dropped, an empty level in the
// middle is "_", and what MQTT or this format reserves is percent-escaped.
func NewScope(levels ...string) Scope {
	for len(levels) > 0 && levels[len(levels)-1] == "" {
		levels = levels[:len(levels)-1]
	}
	var buffer [64]byte
	path := buffer[:0]
	for i, level := range levels {
		if i > 0 {
			path = append(path, '/')
		}
		path = appendLevel(path, level)
	}
	return Scope(path)
}

func appendLevel(path []byte, level string) []byte {
	switch level {
	case "":
		return append(path, '_')
	case "_":
		return append(path, "%5F"...)
	}
	for level != "" {
		r, size := utf8.DecodeRuneInString(level)
		if reserved(r) {
			for _, b := range []byte(level[:size]) {
				path = fmt.Appendf(path, "%%%02X", b)
			}
		} else {
			path = append(path, level[:size]...)
		}
		level = level[size:]
	}
	return path
}

// reserved includes the control characters and non-characters on which brokers disconnect.
func reserved(r rune) bool {
	return r == '/' || r == '+' || r == '#' || r == '%' || r == utf8.RuneError ||
		unicode.IsControl(r) || r >= 0xFDD0 && unicode.Is(unicode.Noncharacter_Code_Point, r)
}

// ParseScope reads a scope as a person writes it. Slashes at either end mean nothing.
func ParseScope(text string) (Scope, error) {
	levels := strings.Split(strings.Trim(text, "/"), "/")
	for i, level := range levels {
		var err error
		switch level {
		case "_":
			levels[i] = ""
		case "#", "+":
			return "", errors.New("a scope takes no wildcard, as it includes all below it; write 5101/07, not 5101/07/#")
		default:
			levels[i], err = url.PathUnescape(level)
			if err != nil {
				return "", fmt.Errorf("level %q has a stray percent sign; write it as %%25", level)
			}
		}
	}
	return NewScope(levels...), nil
}

// UnmarshalText accepts what ParseScope does.
func (s *Scope) UnmarshalText(text []byte) (err error) {
	*s, err = ParseScope(string(text))
	return err
}

// Contains reports whether inner is s or lies below it.
func (s Scope) Contains(inner Scope) bool {
	rest, found := strings.CutPrefix(string(inner), string(s))
	return s == "" || found && (rest == "" || rest[0] == '/')
}

// Prefixes returns every scope that contains s, from the root to s itself.
func (s Scope) Prefixes() []Scope {
	prefixes := []Scope{""}
	for i := 1; i <= len(s); i++ {
		if i == len(s) || s[i] == '/' {
			prefixes = append(prefixes, s[:i])
		}
	}
	return prefixes
}

// Ancestors returns the scopes above s, from the root down. Their shared records reach s.
func (s Scope) Ancestors() []Scope {
	prefixes := s.Prefixes()
	return prefixes[:len(prefixes)-1]
}

// Depth counts the levels of s.
func (s Scope) Depth() int { return len(s.Ancestors()) }
