package formula

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
)

const orNull = "; wrap the expression in try() to get NULL instead"

var castForms = map[string]form{
	"string": castForm(wire.Text), "int": castForm(wire.BigInt), "float": castForm(wire.Float),
	"bool": castForm(wire.Bool), "uuid": castForm(wire.UUID), "bytes": castForm(wire.Bytes), "json": castForm(wire.JSON),
	"decimal": {minArgs: 1, maxArgs: 1, compile: finite},
	"toJSON":  {1, 1, func(a []term) (term, error) { return toJSON(a[0]), nil }},
}

func castForm(kind wire.Kind) form {
	return form{minArgs: 1, maxArgs: 1, compile: func(a []term) (term, error) { return cast(a[0], kind) }}
}

// finite compiles decimal(). It checks a value that is already a decimal too, so that try(decimal(x)) catches NaN.
func finite(a []term) (term, error) {
	if a[0].kind == wire.Decimal {
		return strict(a[0].valueType, func(a []string) (string, error) { return toDecimal(a[0]) }, a[0])
	}
	return cast(a[0], wire.Decimal)
}

func floatAsDecimal(a []string) (string, error) {
	if nonFiniteRank[a[0]] != 0 {
		return a[0], nil
	}
	return toDecimal(a[0])
}

func castName(kind wire.Kind) string {
	switch kind {
	case wire.Text, wire.Other, wire.Array:
		return "string"
	case wire.Int, wire.BigInt:
		return "int"
	}
	return string(kind)
}

// cast converts a term. A value that the kind cannot hold is an error, and is never made to fit.
func cast(t term, kind wire.Kind) (term, error) {
	result := valueType{kind: kind}
	switch {
	case kind == wire.JSON && t.kind != wire.Text:
		t = toJSON(t)
		t.valueType = result
		return t, nil
	case t.dynamic:
		text := t.then(valueType{kind: wire.Text}, func(_ *Input, part string) (wire.Value, error) { return valid(unquote(part)), nil })
		return cast(text, kind)
	case t.kind == kind:
		return t, nil
	}
	convert := converter(t.valueType, kind)
	if convert == nil {
		if t.kind == wire.Instant || kind == wire.Instant {
			return term{}, fmt.Errorf("cannot turn %s into %s without a zone; use inZone() or fromZone()", t.valueType, result)
		}
		return term{}, fmt.Errorf("cannot turn %s into %s; go through string() if its text has the right form", t.valueType, result)
	}
	return strict(result, func(a []string) (string, error) { return convert(a[0]) }, t)
}

func converter(from valueType, to wire.Kind) func(string) (string, error) {
	text := from.kind == wire.Text || from.kind == wire.Other
	number := map[wire.Kind]func(string) (string, error){wire.BigInt: toInteger, wire.Decimal: toDecimal, wire.Float: toFloat}[to]
	switch {
	case from.kind == wire.Bytes && to == wire.Text:
		return toUTF8
	case from.kind == "" || to == wire.Text || to == wire.Other && text:
		return func(s string) (string, error) { return s, nil }
	case number != nil && from.kind == wire.Bool:
		return func(s string) (string, error) { return map[string]string{"true": "1", "false": "0"}[s], nil }
	case number != nil && (text || from.numeric() || from.kind == wire.JSON):
		return func(s string) (string, error) { return number(strings.TrimSpace(s)) }
	case to == wire.Bool && (text || from.numeric() || from.kind == wire.JSON):
		return toBool
	case to == wire.UUID && text:
		return toUUID
	case to == wire.UUID && from.kind == wire.Bytes:
		return func(s string) (string, error) { return toUUID(fmt.Sprintf("%x", decodeBytes(s))) }
	case to == wire.Bytes && text:
		return func(s string) (string, error) { return encodeBytes(s), nil }
	case to == wire.JSON:
		return toDocument
	case layouts[to] != "":
		return timeConverter(from.kind, to)
	}
	return nil
}

func toDecimal(text string) (string, error) {
	d, err := parseNumber(text)
	if err != nil {
		return "", err
	}
	return formatNumber(d), nil
}

func toFloat(text string) (string, error) {
	if nonFiniteRank[text] != 0 {
		return text, nil
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(f, 0) || math.IsNaN(f) {
		return "", errors.New("the value is not a number that a float can hold" + orNull)
	}
	return jsontext.Float(f).String(), nil
}

func toBool(text string) (string, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "yes", "y", "on", "1":
		return "true", nil
	case "false", "f", "no", "n", "off", "0":
		return "false", nil
	}
	return "", errors.New("the value is neither true nor false; compare it instead, as in x != 0")
}

var uuidPattern = regexp.MustCompile(`^([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})$`)

func toUUID(text string) (string, error) {
	groups := uuidPattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if groups == nil {
		return "", errors.New("the value is not a UUID" + orNull)
	}
	return strings.Join(groups[1:], "-"), nil
}

func toUTF8(encoded string) (string, error) {
	if text := decodeBytes(encoded); utf8.ValidString(text) {
		return text, nil
	}
	return "", errors.New("the bytes are not UTF-8; use hex() or toBase64()")
}

func toDocument(text string) (string, error) {
	if !jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)) {
		return "", errors.New("the text is not JSON; to make a JSON string of it, use toJSON()")
	}
	return text, nil
}

func encodeBytes(raw string) string { return base64.StdEncoding.EncodeToString([]byte(raw)) }

// decodeBytes takes a value of the kind Bytes, which is valid base64.
func decodeBytes(encoded string) string {
	raw, _ := base64.StdEncoding.DecodeString(encoded)
	return string(raw)
}
