// Package mysql writes a subscriber's rows to MySQL or MariaDB.
package mysql

import (
	"database/sql/driver"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Target is a MySQL or MariaDB database.
type Target struct {
	*sqltarget.DB
	dialect *dialect
}

// New does not connect yet.
func New(url config.URL) (*Target, error) {
	cfg, err := mysqldb.Config(url)
	if err != nil {
		return nil, fmt.Errorf("target %w", err)
	}
	// A worker that vanishes does not keep its checkpoint locked for long.
	cfg.Params["wait_timeout"] = "12"
	// A table that is locked for long fails the step with a reason.
	cfg.Params["lock_wait_timeout"] = "10"
	pool, err := mysqldb.Pool(cfg)
	if err != nil {
		return nil, fmt.Errorf("target %s: %w", url, err)
	}
	pool.SetMaxOpenConns(4)
	pool.SetConnMaxIdleTime(8 * time.Second)
	d := &dialect{tables: map[mysqldb.Table]cachedTable{}}
	return &Target{DB: sqltarget.NewDB(url, pool, d), dialect: d}, nil
}

type dialect struct {
	withoutIDs atomic.Bool // the role may not read InnoDB's table ids

	mu     sync.Mutex
	tables map[mysqldb.Table]cachedTable
}

var syntax = sqltarget.Syntax{
	Engine: "mysql",
	Quote:  mysqldb.Quote,
	// The default level would lock the gaps between rows against the database's other writers.
	Begin:                []string{"SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "START TRANSACTION"},
	OnCheckpointConflict: "ON DUPLICATE KEY UPDATE step = step",
	OnNoteConflict:       "ON DUPLICATE KEY UPDATE value = VALUES(value)",
	Chunk:                900, // From 1,000 values on, MariaDB turns an IN list into a join.
}

func (*dialect) Syntax() sqltarget.Syntax { return syntax }

// EntryQuery joins a list of the ids, which costs the server less than an IN list does.
func (*dialect) EntryQuery(ids []string) (query string, args []any) {
	var list []byte
	longest := 0
	for _, id := range ids {
		list = append(list, `,"`...)
		list = hex.AppendEncode(list, []byte(id))
		list = append(list, '"')
		longest = max(longest, len(id))
	}
	const format = `SELECT note.id, note.value
		FROM JSON_TABLE('[%s]', '$[*]' COLUMNS (id VARCHAR(%d) CHARACTER SET ascii PATH '$' ERROR ON ERROR)) wanted
		STRAIGHT_JOIN tidings_note note FORCE INDEX (PRIMARY) ON note.id = UNHEX(wanted.id)`
	return fmt.Sprintf(format, list[1:], hex.EncodedLen(longest)), nil
}

// Placeholder casts a decimal, which as a string would be compared as a float.
func (*dialect) Placeholder(c *sqltarget.Column) string {
	if c.Kind == wire.Decimal {
		return fmt.Sprintf("CAST(? AS DECIMAL(%d,%d))", c.Digits, c.Scale)
	}
	return "?"
}

func (*dialect) Bind(c *sqltarget.Column, text string) driver.Value {
	switch c.Kind {
	case wire.Int, wire.BigInt:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n
		}
		n, _ := strconv.ParseUint(text, 10, 64)
		return n
	case wire.Float:
		f, _ := strconv.ParseFloat(text, c.Bits)
		return f
	case wire.Bytes:
		raw, _ := base64.StdEncoding.AppendDecode([]byte{}, []byte(text))
		return raw
	case wire.Timestamp, wire.Instant:
		return strings.TrimSuffix(text, "Z")
	}
	return text
}

// Read adds a zero to a BIT, which would come as bytes, and to a FLOAT, which would have six digits.
func (*dialect) Read(c *sqltarget.Column) string {
	switch name := mysqldb.Quote(c.Name); {
	case mysqldb.BaseType(c.Type) == "bit":
		return name + " + 0"
	case c.Kind == wire.Float && c.Digits == 0:
		return name + " + 0e0"
	default:
		return name
	}
}

func (*dialect) ToWire(c *sqltarget.Column, read string) string {
	switch c.Kind {
	case wire.Float:
		f, _ := strconv.ParseFloat(read, 64)
		return strconv.FormatFloat(f, 'g', -1, c.Bits)
	case wire.Bytes:
		return base64.StdEncoding.EncodeToString([]byte(read))
	case wire.Time:
		return sqltarget.TrimFraction(read)
	case wire.Timestamp:
		return strings.Replace(sqltarget.TrimFraction(read), " ", "T", 1)
	case wire.Instant:
		return strings.Replace(sqltarget.TrimFraction(read), " ", "T", 1) + "Z"
	}
	return read
}

// Order makes text of an ENUM or a SET, which sorts by position but compares as text.
func (*dialect) Order(c *sqltarget.Column) string {
	if base := mysqldb.BaseType(c.Type); base == "enum" || base == "set" {
		return "CONCAT(" + mysqldb.Quote(c.Name) + ")"
	}
	return mysqldb.Quote(c.Name)
}
