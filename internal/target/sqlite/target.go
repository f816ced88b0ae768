// Package sqlite writes a subscriber's rows to a SQLite file. It leaves the file's journal mode as
// its owner set it.
package sqlite

import (
	"database/sql"
	"database/sql/driver"
	"encoding/base64"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Target is a SQLite database.
type Target struct {
	*sqltarget.DB
	dialect *dialect
}

// pragmas apply to every connection. Without a write-ahead log, only "extra" makes a commit durable.
var pragmas = url.Values{"_pragma": {"busy_timeout(30000)", "foreign_keys(on)", "synchronous(extra)", "cache_size(-16000)"}}

// New does not open the file yet. The first use creates one that is missing.
func New(address config.URL) (*Target, error) {
	u, err := url.Parse(string(address))
	if err != nil || u.Scheme != "sqlite" || u.Host != "" || len(u.Path) < 2 || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("target %s is not of the form sqlite:///absolute/path; percent-escape any ?, # or %% in the path", address)
	}
	pool, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: u.Path, RawQuery: pragmas.Encode()}).String())
	if err != nil {
		return nil, fmt.Errorf("target %s: %w", address, err)
	}
	pool.SetMaxOpenConns(4)
	d := &dialect{tables: map[string]cachedTable{}}
	return &Target{DB: sqltarget.NewDB(address, pool, d), dialect: d}, nil
}

type dialect struct {
	mu     sync.Mutex
	tables map[string]cachedTable
}

var syntax = sqltarget.Syntax{
	Engine: "sqlite",
	Quote:  quote,
	// Change checks all foreign keys at its end, which lets rows refer to each other.
	Begin:                []string{"BEGIN IMMEDIATE", "PRAGMA defer_foreign_keys = on"},
	OnCheckpointConflict: "ON CONFLICT DO NOTHING",
	OnNoteConflict:       "ON CONFLICT (id) DO UPDATE SET value = excluded.value",
	Chunk:                200,

	OpenRemedy: "; the file's folder must exist, and this user must be able to write both",
}

func (*dialect) Syntax() sqltarget.Syntax { return syntax }

func (*dialect) EntryQuery(ids []string) (query string, args []any) {
	args = make([]any, len(ids))
	for i, id := range ids {
		args[i] = []byte(id)
	}
	return "SELECT id, value FROM tidings_note WHERE id IN (" + sqltarget.Repeat("?", ",", len(ids)) + ")", args
}

// quote uses backticks, since SQLite takes an unknown name in double quotes for a string.
func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (*dialect) Placeholder(*sqltarget.Column) string { return "?" }

func (*dialect) Order(c *sqltarget.Column) string { return quote(c.Name) }

// Bind leaves a value as text if it is not of the column's kind. Another writer may have stored such a key.
func (*dialect) Bind(c *sqltarget.Column, text string) driver.Value {
	switch c.Kind {
	case wire.Bool:
		return text == "true"
	case wire.Int, wire.BigInt, wire.Decimal, wire.Float:
		if n, ok := integer(text); ok && c.Kind != wire.Float {
			return n
		}
		if c.Kind == wire.Decimal && staysText(c, text) {
			return sqltarget.Reduced(text)
		}
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return f
		}
	case wire.Bytes:
		raw, _ := base64.StdEncoding.AppendDecode([]byte{}, []byte(text))
		return raw
	}
	return text
}

func integer(text string) (n int64, ok bool) {
	n, err := strconv.ParseInt(sqltarget.TrimFraction(text), 10, 64)
	return n, err == nil
}

// Read is an expression, so that the driver does not parse a column that is declared as a date.
func (*dialect) Read(c *sqltarget.Column) string { return "+" + quote(c.Name) }

var truth = map[string]string{"0": "false", "1": "true"}

func (*dialect) ToWire(c *sqltarget.Column, read string) string {
	switch c.Kind {
	case wire.Bool:
		if word, ok := truth[read]; ok {
			return word
		}
	case wire.Bytes:
		return base64.StdEncoding.EncodeToString([]byte(read))
	case wire.Float:
		if f, _ := strconv.ParseFloat(read, 64); math.IsInf(f, 0) {
			return strings.TrimPrefix(read, "+") + "inity"
		}
	}
	return read
}
