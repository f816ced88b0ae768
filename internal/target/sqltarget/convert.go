package sqltarget

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// moneySigns leaves the number in PostgreSQL's money, which a hub reads in the C locale.
var moneySigns = strings.NewReplacer("$", "", ",", "")

// Convert returns a value of another column as the wire text of this column's kind, or the reason
// why this column cannot hold it exactly.
func (c *Column) Convert(from *wire.Column, v wire.Value) (converted wire.Value, reason string) {
	if !v.Valid {
		if !c.Nullable {
			return v, "the column cannot be NULL"
		}
		return v, ""
	}
	text := v.Text
	if from.Kind == wire.Bytes {
		raw, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return v, "the bytes are not in base64"
		}
		text = string(raw)
	}
	switch c.Kind {
	case wire.Bool:
		text, reason = boolean(text)
	case wire.Int, wire.BigInt, wire.Decimal, wire.Float:
		if target.IsMoney(*from) {
			text = moneySigns.Replace(text)
		}
		text, reason = c.number(from.Kind, text)
	case wire.Date, wire.Timestamp, wire.Instant:
		text, reason = c.dateTime(from.Kind, text)
	case wire.Time:
		text, reason = c.timeOfDay(text)
	case wire.UUID:
		text, reason = uuid(from.Kind, text)
	case wire.Bytes:
		text, reason = c.binary(from.Kind, text)
	case wire.JSON:
		if from.Kind == wire.Array {
			text, reason = arrayAsJSON(text, from.Element)
		}
		if reason == "" {
			reason = c.checkText(text)
		}
	default:
		if c.Fixed && strings.HasPrefix(from.Type, "character(") {
			text = strings.TrimRight(text, " ") // PostgreSQL's padding is no part of the value.
		}
		reason = c.checkText(text)
	}
	if reason == "" && c.Check != nil {
		reason = c.Check(text)
	}
	if reason != "" {
		return v, reason
	}
	return wire.Value{Text: text, Valid: true}, ""
}

// quote returns enough of a value to recognise it in a reason.
func quote(text string) string { return fmt.Sprintf("%.60q", text) }

// checkText returns why the column cannot store a text exactly, or "".
func (c *Column) checkText(text string) string {
	switch {
	case !utf8.ValidString(text):
		return "the value is not UTF-8 text"
	case c.NoNUL && strings.IndexByte(text, 0) >= 0:
		return fmt.Sprintf("%s cannot hold a NUL character", c.Type)
	case c.Fixed && strings.HasSuffix(text, " "):
		return fmt.Sprintf("%s would drop the spaces that end %s", c.Type, quote(text))
	case c.Bytes > 0 && len(text) > c.Bytes:
		return fmt.Sprintf("%d bytes are too long for %s", len(text), c.Type)
	case c.Chars > 0 && len(text) > c.Chars && utf8.RuneCountInString(text) > c.Chars:
		return fmt.Sprintf("%d characters are too long for %s", utf8.RuneCountInString(text), c.Type)
	}
	return ""
}

func boolean(text string) (converted, reason string) {
	switch strings.ToLower(text) {
	case "true", "t", "1":
		return "true", ""
	case "false", "f", "0":
		return "false", ""
	}
	return "", quote(text) + " is neither true nor false"
}

func uuid(from wire.Kind, text string) (converted, reason string) {
	if from == wire.UUID {
		return text, ""
	}
	raw := []byte(text)
	if from != wire.Bytes {
		var err error
		raw, err = hex.DecodeString(strings.ReplaceAll(text, "-", ""))
		if err != nil {
			raw = nil
		}
	}
	if len(raw) != 16 {
		return "", quote(text) + " is not a UUID"
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x", raw[:4], raw[4:6], raw[6:8], raw[8:10], raw[10:]), ""
}

// binary takes a UUID as its 16 bytes, and any other text as its UTF-8.
func (c *Column) binary(from wire.Kind, text string) (converted, reason string) {
	raw := []byte(text)
	if from == wire.UUID {
		var err error
		raw, err = hex.DecodeString(strings.ReplaceAll(text, "-", ""))
		if err != nil {
			return "", quote(text) + " is not a UUID"
		}
	}
	switch {
	case c.Bytes > 0 && len(raw) > c.Bytes:
		return "", fmt.Sprintf("%d bytes are too long for %s", len(raw), c.Type)
	case c.Fixed && len(raw) < c.Bytes:
		return "", fmt.Sprintf("%s would pad %d bytes with zeros", c.Type, len(raw))
	}
	return base64.StdEncoding.EncodeToString(raw), ""
}
