package wire

import (
	"strings"
	"unicode"
)

// MaxTextBytes bounds a text that one site writes for the people at another.
const MaxTextBytes = 500

// Clip returns a text as one line of printable characters, of at most MaxTextBytes.
func Clip(text string) string {
	const ellipsis = "…"
	text = strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
	if len(text) <= MaxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:MaxTextBytes-len(ellipsis)], "") + ellipsis
}
