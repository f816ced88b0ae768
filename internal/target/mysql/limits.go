package mysql

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

const isMariaDB = "VERSION() LIKE '%MariaDB%'"

// server is what a column's limits depend on besides its type.
type server struct {
	packet  int // max_allowed_packet
	mariaDB bool
}

var (
	sizes     = regexp.MustCompile(`^\w+\((\d+)(?:,(\d+))?\)`)
	member    = regexp.MustCompile(`'(?:[^']|'')*'`)
	unescape  = strings.NewReplacer("''", "'", `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
	intBits   = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64, "year": 16}
	blobBytes = map[string]int{"tiny": 1<<8 - 1, "": 1<<16 - 1, "medium": 1<<24 - 1}
)

// limits returns a column with the limits of its type. Even in strict mode, MySQL rounds numbers and
// times, drops trailing spaces, and takes an ENUM's member in any case or by its number.
func (s server) limits(from mysqldb.Column) *sqltarget.Column {
	c := &sqltarget.Column{Column: from.Column, Scale: sqltarget.Unlimited, Unsigned: strings.Contains(from.Type, " unsigned")}
	base := mysqldb.BaseType(c.Type)
	var first, second int // the numbers in the type, as in decimal(5,2)
	if m := sizes.FindStringSubmatch(c.Type); m != nil {
		first, _ = strconv.Atoi(m[1])
		second, _ = strconv.Atoi(m[2])
	}
	c.Bytes = s.packet - 1024 // The server hangs up on a larger value.
	switch base {
	case "bit":
		c.Bits = first
		c.Unsigned = true
	case "year":
		c.Bits = intBits[base]
		c.Check = checkYear
	case "float", "double", "decimal":
		c.Bits = map[string]int{"float": 32, "double": 64}[base]
		if first > 0 {
			c.Digits, c.Scale = first, second
		}
	case "time", "datetime", "timestamp":
		c.Scale = first
	case "char", "varchar":
		c.Chars = first
		c.Fixed = base == "char"
	case "binary", "varbinary":
		c.Bytes = first
		c.Fixed = base == "binary"
	case "tinytext", "text", "mediumtext":
		if room := blobBytes[strings.TrimSuffix(base, "text")]; strings.HasPrefix(from.Collation, "utf8") {
			c.Bytes = min(c.Bytes, room)
		} else {
			c.Chars = room
		}
	case "enum", "set":
		c.Check = checkMembers(c.Type, base == "set")
	case "json":
		if !s.mariaDB {
			c.Check = checkJSON
		}
	default:
		c.Bits = intBits[base]
	}
	if c.Kind == wire.Text && c.Check == nil {
		c.Folded = !strings.HasSuffix(from.Collation, "_0900_bin") && !strings.HasSuffix(from.Collation, "_nopad_bin")
		if charset, _, _ := strings.Cut(from.Collation, "_"); charset == "utf8mb3" || charset == "utf8" {
			c.Check = checkThreeBytes
		}
	}
	return c
}

func checkYear(text string) string {
	if year, _ := strconv.Atoi(text); year != 0 && (year < 1901 || year > 2155) {
		return text + " is out of range for year"
	}
	return ""
}

func checkThreeBytes(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r > 0xFFFF }) {
		return "utf8mb3 cannot hold a character of four bytes; convert the column to utf8mb4"
	}
	return ""
}

// checkMembers accepts one member, or for a set any of them in the order of its definition.
func checkMembers(typ string, set bool) func(string) string {
	members := member.FindAllString(typ, -1)
	for i, quoted := range members {
		members[i] = unescape.Replace(quoted[1 : len(quoted)-1])
	}
	return func(text string) string {
		if set && text == "" {
			return ""
		}
		parts := []string{text}
		if set {
			parts = strings.Split(text, ",")
		}
		left := members
		for _, part := range parts {
			i := slices.Index(left, part)
			if i < 0 {
				return fmt.Sprintf("%.60q is not a value of %s", text, typ)
			}
			left = left[i+1:]
		}
		return ""
	}
}

// checkJSON is for MySQL, which drops duplicate members and stores numbers in 64 bits.
func checkJSON(text string) string {
	if !jsontext.Value(text).IsValid() {
		return "the value is not JSON, or an object in it repeats a name"
	}
	for _, number := range sqltarget.JSONNumbers(text) {
		_, signedErr := strconv.ParseInt(number, 10, 64)
		_, unsignedErr := strconv.ParseUint(number, 10, 64)
		if signedErr != nil && unsignedErr != nil && !sqltarget.FitsFloat(number, 64) {
			return fmt.Sprintf("json would round %.60s", number)
		}
	}
	return ""
}
