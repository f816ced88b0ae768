package config

import (
	"bytes"

	"github.com/go-json-experiment/json"
)

// Same reports whether two values would be stored as the same JSON.
func Same[T any](a, b T) bool {
	x, _ := json.Marshal(a, json.Deterministic(true)) // saving reports what cannot be JSON
	y, _ := json.Marshal(b, json.Deterministic(true))
	return bytes.Equal(x, y)
}
