package wire

import (
	"encoding/base64"
	"fmt"
	"math"
	"strings"

	"github.com/go-json-experiment/json"
)

const (
	maxCursorBytes = 8 * MaxNameBytes
	maxBatch       = math.MaxInt64>>eventIndexBits - 1
)

var errBadCursor = fmt.Errorf("%w: not a cursor; pass back the one from the feed's last answer, unchanged", ErrBadRequest)

// Cursor is the content of the feed's opaque cursor text. It grants nothing, so it is not signed.
type Cursor struct {
	Epoch   string `json:"e"`
	Batch   int64  `json:"b"`
	BatchID string `json:"i"`
	Part    int    `json:"p,omitzero"` // the last message passed, when the batch has more
	Grant   string `json:"g"`          // a hash of what the grant covered
	Load    *Load  `json:"l,omitzero"`
}

// Load is how far a cursor has come through the current records.
type Load struct {
	Since  int64  `json:"v"` // only later versions are wanted; -1 in a first load
	Order  string `json:"o"` // a hash of the list of entities; empty in a cursor from Reload
	Entity int    `json:"n"` // an index into that list
	Scope  Scope  `json:"s,omitzero"`
	Key    string `json:"k,omitzero"` // the last record's key; while events are pending, a sequence number in decimal
}

// Passed returns the last batch that lies wholly behind the cursor.
func (c Cursor) Passed() int64 {
	if c.Part > 0 {
		return c.Batch - 1
	}
	return c.Batch
}

func (c Cursor) String() string {
	text, _ := json.Marshal(c) // cannot fail: its strings came from valid JSON
	return base64.RawURLEncoding.EncodeToString(text)
}

// ParseCursor reverses Cursor.String.
func ParseCursor(text string) (Cursor, error) {
	if len(text) > maxCursorBytes {
		return Cursor{}, errBadCursor
	}
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return Cursor{}, errBadCursor
	}
	var c Cursor
	if err := json.Unmarshal(raw, &c); err != nil || !c.valid() {
		return Cursor{}, errBadCursor
	}
	return c, nil
}

// valid rejects what no hub writes, including numbers and NUL characters that a store could not query for.
func (c Cursor) valid() bool {
	if c.Epoch == "" || strings.ContainsRune(c.BatchID, 0) {
		return false
	}
	if c.Passed() < 0 || c.Batch > maxBatch || c.Part < 0 || c.Part > math.MaxInt32 {
		return false
	}
	return c.Load == nil || c.Load.Entity >= 0 && c.Load.Since <= maxBatch && !strings.ContainsRune(c.Load.Key, 0)
}
