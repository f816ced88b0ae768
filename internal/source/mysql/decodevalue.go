package mysql

import (
	"context"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// logColumn turns a column's values in the binlog into the text that Read gives.
type logColumn struct {
	mysqldb.Column
	position int // in the logged row, or -1 if it has no such column

	base, charset string
	size, scale   int // the numbers that follow the type's name
	unsigned      bool
	compressed    bool
	labels        []string // of an enum or a set
	loggedLabels  bool     // they are in the column's character set, and not in UTF-8

	// converted holds the server's text for those values of the current event that only it can read.
	converted map[string]sql.NullString
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

var (
	quotedLabel  = regexp.MustCompile(`'(?:[^']|'')*'`)
	labelEscapes = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\0`, "\x00", `\n`, "\n", `\r`, "\r")
)

func newLogColumn(described mysqldb.Column, position int) *logColumn {
	c := &logColumn{Column: described, position: position, base: mysqldb.BaseType(described.Type)}
	c.charset, _, _ = strings.Cut(c.Collation, "_")
	c.unsigned = strings.Contains(c.Type, " unsigned")
	c.compressed = strings.HasSuffix(c.Type, " COMPRESSED*/")
	_, _ = fmt.Sscanf(c.Type[len(c.base):], "(%d,%d", &c.size, &c.scale) // a type may have neither
	for _, label := range quotedLabel.FindAllString(c.Type, -1) {
		c.labels = append(c.labels, labelEscapes.Replace(label[1:len(label)-1]))
	}
	return c
}

func (c *logColumn) useLoggedLabels(labels []string) {
	c.labels = labels
	c.loggedLabels = true
}

// text returns the wire text of a value that is not NULL.
func (c *logColumn) text(value any) (text string, known bool) {
	text, known = c.stored(value)
	if !known {
		return "", false
	}
	if c.conversion(text) != "" {
		converted := c.converted[text]
		text, known = converted.String, converted.Valid
	}
	if c.base == "char" {
		text = strings.TrimRight(text, " ")
	}
	return text, known && utf8.ValidString(text)
}

// stored returns a value's wire text, or the bytes that its conversion takes. The result shares no memory with the event.
func (c *logColumn) stored(value any) (text string, known bool) {
	switch v := value.(type) {
	case string:
		return c.fromBytes(strings.Clone(v))
	case []byte:
		return c.fromBytes(string(v))
	case float32:
		return string(jsontext.AppendFloat(nil, float64(v), 32)), true
	case float64:
		return string(jsontext.AppendFloat(nil, v, 64)), true
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return c.fromInteger(uint64(v.Int()))
	case v.CanUint():
		return c.fromInteger(v.Uint())
	}
	return "", false // such as a part of a JSON document
}

// fromInteger takes the sign from the column, since the log may not have it.
func (c *logColumn) fromInteger(n uint64) (text string, known bool) {
	switch c.base {
	case "bit", "year":
		return strconv.FormatUint(n, 10), true
	case "enum":
		if n == 0 { // what a lenient session stores for a value that is not listed
			return "", true
		}
		return c.label(n - 1)
	case "set":
		var members []string
		for i := uint64(0); n>>i != 0; i++ {
			if n>>i&1 == 0 {
				continue
			}
			member, known := c.label(i)
			if !known {
				return "", false
			}
			members = append(members, member)
		}
		return strings.Join(members, c.comma()), true
	}
	unused := 64 - integerBits[c.base]
	if c.unsigned {
		return strconv.FormatUint(n<<unused>>unused, 10), unused < 64
	}
	return strconv.FormatInt(int64(n<<unused)>>unused, 10), unused < 64
}

func (c *logColumn) label(i uint64) (label string, known bool) {
	if i >= uint64(len(c.labels)) {
		return "", false
	}
	// information_schema shows a question mark for a character that takes four bytes in UTF-8.
	mayBeLost := slices.Contains([]string{"utf8mb4", "utf16", "utf16le", "utf32", "gb18030", "binary"}, c.charset)
	return c.labels[i], c.loggedLabels || !mayBeLost || !strings.Contains(c.labels[i], "?")
}

// wideCommas has the comma of the character sets in which it is not one byte.
var wideCommas = map[string]string{"ucs2": "\x00,", "utf16": "\x00,", "utf16le": ",\x00", "utf32": "\x00\x00\x00,"}

func (c *logColumn) comma() string {
	if wide := wideCommas[c.charset]; wide != "" && c.loggedLabels {
		return wide
	}
	return ","
}

// fixedLengths are in bytes. The log drops the zeros at the end of such a value, as it does in BINARY.
var fixedLengths = map[string]int{"uuid": 16, "inet6": 16, "inet4": 4}

func (c *logColumn) fromBytes(raw string) (text string, known bool) {
	if c.compressed {
		raw, known = decompress(raw)
		if !known {
			return "", false
		}
	}
	length := fixedLengths[c.base]
	if c.base == "binary" {
		length = c.size
	}
	raw += strings.Repeat("\x00", max(0, length-len(raw)))
	switch c.Kind {
	case wire.Bytes:
		return base64.StdEncoding.EncodeToString([]byte(raw)), true
	case wire.Time, wire.Timestamp, wire.Instant:
		return canonical(c.Column.Column, raw), true
	case wire.UUID:
		return fmt.Sprintf("%x-%x-%x-%x-%x", raw[:4], raw[4:6], raw[6:8], raw[8:10], raw[10:]), true
	case wire.Other:
		return raw, length > 0
	}
	return raw, true
}

// conversion returns the SQL that turns stored bytes into text, with a verb in their place. It is empty if they are the text.
func (c *logColumn) conversion(stored string) string {
	switch {
	case c.base == "inet4", c.base == "inet6":
		return "CAST(X'%x' AS " + c.base + ")"
	case c.base == "json" && c.charset == "":
		return "CAST(_utf8mb4 X'%x' AS JSON)"
	case c.Kind != wire.Text && c.Kind != wire.JSON, c.labels != nil && !c.loggedLabels:
		return ""
	case c.charset == "", c.charset == "binary", strings.HasPrefix(c.charset, "utf8"):
		return ""
	case wideCommas[c.charset] == "" && c.charset != "swe7" && isASCII(stored):
		return ""
	}
	return "_" + c.charset + " X'%x'"
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// One statement converts this many values, or those that reach this many bytes. A longer value stays unknown.
const (
	maxConversions     = 500
	maxConversionBytes = 2 << 20
)

// convert has the server convert the values that the listeners will read of an event's rows.
func (s *logShape) convert(ctx context.Context, q mysqldb.Querier, rows []rowChange, listeners []listener) error {
	var done []*logColumn
	for _, l := range listeners {
		for _, name := range l.columns {
			c := s.column(name)
			if c == nil || slices.Contains(done, c) {
				continue
			}
			done = append(done, c)
			if err := c.convert(ctx, q, c.unconverted(rows)); err != nil {
				return err
			}
		}
	}
	return nil
}

// unconverted returns the distinct values of the column that need a conversion.
func (c *logColumn) unconverted(rows []rowChange) (values []string) {
	if c.conversion("\x80") == "" {
		return nil
	}
	for _, row := range rows {
		for _, image := range []logRow{row.old, row.new} {
			value, _ := image.value(c)
			stored, known := c.stored(value)
			if known && c.conversion(stored) != "" && len(stored) <= maxConversionBytes {
				values = append(values, stored)
			}
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// convert replaces the converted values. Those that the server refuses stay unknown.
func (c *logColumn) convert(ctx context.Context, q mysqldb.Querier, values []string) error {
	c.converted = nil
	if len(values) > 0 {
		c.converted = make(map[string]sql.NullString, len(values))
	}
	for len(values) > 0 {
		var count, size int
		for count < min(len(values), maxConversions) && size < maxConversionBytes {
			size += len(values[count])
			count++
		}
		batch := values[:count]
		values = values[count:]
		texts := make([]sql.NullString, count)
		destinations := make([]any, count)
		for i := range texts {
			destinations[i] = &texts[i]
		}
		selected := joinEach(batch, ", ", func(stored string) string {
			return "CONVERT(" + fmt.Sprintf(c.conversion(stored), stored) + " USING utf8mb4) AS v"
		})
		err := classifyError(forEachRow(ctx, q, "SELECT "+selected, destinations, func() error { return nil }))
		if _, refused := errors.AsType[*source.BrokenError](err); err != nil && !refused {
			return err
		}
		for i, stored := range batch {
			c.converted[stored] = texts[i]
		}
	}
	return nil
}
