package wire

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Key names a record within its entity. Each part is the text of one key column.
type Key []string

// String returns the key as a JSON array, which is equal exactly when the keys are.
func (k Key) String() string {
	var buffer [64]byte
	text := append(buffer[:0], '[')
	for i, part := range k {
		if i > 0 {
			text = append(text, ',')
		}
		text, _ = jsontext.AppendQuote(text, part)
	}
	return string(append(text, ']'))
}

// ParseKey reverses Key.String.
func ParseKey(text string) (Key, error) {
	var k Key
	if err := json.Unmarshal([]byte(text), &k); err != nil {
		return nil, fmt.Errorf("a key is a JSON array of strings: %w", err)
	}
	return k, nil
}
