package pgdb

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"

	"github.com/tidings/tidings/client/wire"
)

// ToWire turns what PostgreSQL prints under the pinned settings into the wire text of a kind. It may overwrite
// text, and keeps nil as nil.
func ToWire(kind wire.Kind, text []byte) []byte {
	if len(text) == 0 {
		return text
	}
	switch kind {
	case wire.Bool:
		if text[0] == 't' {
			return []byte("true")
		}
		return []byte("false")
	case wire.Bytes:
		digits := bytes.TrimPrefix(text, []byte(`\x`))
		n, _ := hex.Decode(text, digits) // the server writes only digits
		return base64.StdEncoding.AppendEncode([]byte{}, text[:n])
	case wire.Timestamp, wire.Instant:
		// Infinity, a year BC and one of five digits keep their own text.
		if len(text) < len("2024-03-05 08:00:00") || text[10] != ' ' || text[len(text)-1] == 'C' {
			return text
		}
		text[10] = 'T'
		if utc, zoned := bytes.CutSuffix(text, []byte("+00")); zoned {
			return append(utc, 'Z')
		}
	}
	return text
}

// FromWire returns text that PostgreSQL reads as the value which a kind's wire text stands for.
func FromWire(kind wire.Kind, text string) (string, error) {
	if kind != wire.Bytes {
		return text, nil
	}
	raw, err := base64.StdEncoding.DecodeString(text)
	return `\x` + hex.EncodeToString(raw), err
}
