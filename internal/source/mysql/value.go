package mysql

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
)

// exact returns an expression for a value that the server would otherwise print rounded (FLOAT),
// padded (ZEROFILL, YEAR) or as raw bits.
func exact(c wire.Column, value string) string {
	switch base := mysqldb.BaseType(c.Type); {
	case c.Kind == wire.Float:
		return "(" + value + " * 1e0)"
	case base == "bit", base == "year":
		return "CAST(" + value + " AS UNSIGNED)"
	case strings.HasSuffix(c.Type, "zerofill"):
		return "(" + value + " + 0)"
	}
	return value
}

// asText returns an expression for a value's text that no setting of the session can change.
// canonical turns that text into wire text.
func asText(c wire.Column, value string) string {
	switch c.Kind {
	case wire.Bytes:
		value = "REPLACE(TO_BASE64(" + value + "), CHAR(10 USING ascii), '')"
	case wire.Float: // outside JSON, MySQL rounds the text to 22 characters
		value = "NULLIF(CONCAT(JSON_EXTRACT(JSON_ARRAY(" + exact(c, value) + "), '$[0]')), 'null')"
	case wire.Instant:
		// UNIX_TIMESTAMP takes the stored instant as it is, even in an hour that the zone repeats.
		value = fmt.Sprintf("CASE WHEN UNIX_TIMESTAMP(%[1]s) > 0 "+
			"THEN CONCAT(TIMESTAMP '1970-01-01 00:00:00.000000' + INTERVAL UNIX_TIMESTAMP(%[1]s) * 1000000 MICROSECOND) "+
			"WHEN %[1]s IS NOT NULL THEN '0000-00-00 00:00:00' END", value)
	default:
		value = exact(c, value)
	}
	return "CONVERT(" + value + " USING utf8mb4)"
}

// canonical returns the wire text of what asText gave. Wire text, which the binlog's changes hold, stays as it is.
func canonical(c wire.Column, text string) string {
	switch c.Kind {
	case wire.Float:
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return string(jsontext.AppendFloat(nil, f, floatBits(c)))
		}
	case wire.Time, wire.Timestamp, wire.Instant:
		return string(appendTime(nil, c.Kind, []byte(strings.TrimSuffix(text, "Z"))))
	}
	return text
}

func floatBits(c wire.Column) int {
	if mysqldb.BaseType(c.Type) == "float" {
		return 32
	}
	return 64
}

// appendTime appends a time's wire text, without a fraction's trailing zeros. A date with a zero part keeps MySQL's format.
func appendTime(dst []byte, kind wire.Kind, text []byte) []byte {
	if bytes.IndexByte(text, '.') >= 0 {
		text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	const date = len(`2024-03-05`)
	if kind == wire.Time || len(text) <= date || bytes.Contains(text[:date], []byte("-00")) {
		return append(dst, text...)
	}
	dst = append(append(append(dst, text[:date]...), 'T'), text[date+1:]...)
	if kind == wire.Instant {
		dst = append(dst, 'Z')
	}
	return dst
}

// cell scans what exact selects into wire text, which is valid until the next row.
type cell struct {
	column       wire.Column
	text, buffer []byte
}

// Scan implements sql.Scanner.
func (c *cell) Scan(value any) error {
	switch v := value.(type) {
	case nil:
		c.text = nil
		return nil
	case int64:
		c.buffer = strconv.AppendInt(c.buffer[:0], v, 10)
	case uint64:
		c.buffer = strconv.AppendUint(c.buffer[:0], v, 10)
	case float64:
		c.buffer = jsontext.AppendFloat(c.buffer[:0], v, floatBits(c.column))
	case []byte:
		switch kind := c.column.Kind; kind {
		case wire.Bytes:
			c.buffer = base64.StdEncoding.AppendEncode(c.buffer[:0], v)
		case wire.Time, wire.Timestamp, wire.Instant:
			c.buffer = appendTime(c.buffer[:0], kind, v)
		case wire.Decimal:
			for len(v) > 1 && v[0] == '0' && v[1] != '.' { // a result's metadata does not show ZEROFILL
				v = v[1:]
			}
			fallthrough
		default:
			c.buffer = append(c.buffer[:0], v...)
		}
	default:
		return fmt.Errorf("column %s came as %T", c.column.Name, value)
	}
	c.text = c.buffer
	return nil
}

func newCells(columns []wire.Column) (cells []cell, destinations []any) {
	cells = make([]cell, len(columns))
	for i, c := range columns {
		cells[i] = cell{column: c, buffer: make([]byte, 0, 32)} // never nil, which would be NULL
		destinations = append(destinations, &cells[i])
	}
	return cells, destinations
}

var (
	number   = regexp.MustCompile(`^-?\d{1,65}(\.\d{1,38})?$`)
	temporal = regexp.MustCompile(`^(\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?|-?\d{2,3}:\d\d:\d\d)(\.\d{1,6})?Z?$`)
)

// literal returns the SQL constant for a wire text. If the column cannot have that value it returns NULL, which equals
// nothing. Constants are used instead of placeholders because a user's query, which is part of the same statement, may
// contain question marks.
func literal(c wire.Column, text string) string {
	switch c.Kind {
	case wire.Int, wire.BigInt, wire.Decimal:
		if number.MatchString(text) {
			return text
		}
	case wire.Float:
		if f, err := strconv.ParseFloat(text, floatBits(c)); err == nil && !math.IsInf(f, 0) && !math.IsNaN(f) {
			return strconv.FormatFloat(f, 'e', -1, 64)
		}
	case wire.Bytes:
		if raw, err := base64.StdEncoding.DecodeString(text); err == nil {
			return fmt.Sprintf("X'%x'", raw)
		}
	case wire.Date, wire.Time, wire.Timestamp, wire.Instant:
		if temporal.MatchString(text) {
			return "'" + padFraction(c, strings.TrimSuffix(strings.Replace(text, "T", " ", 1), "Z")) + "'"
		}
	default:
		return mysqldb.Literal(text)
	}
	return "NULL"
}

// padFraction gives a time as many digits as its column prints.
func padFraction(c wire.Column, text string) string {
	_, precision, _ := strings.Cut(c.Type, "(")
	whole, fraction, _ := strings.Cut(text, ".")
	if precision == "" || int(precision[0]-'0') <= len(fraction) {
		return text
	}
	return whole + "." + fraction + strings.Repeat("0", int(precision[0]-'0')-len(fraction))
}
