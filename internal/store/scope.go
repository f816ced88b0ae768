package store

import (
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// stored spells a scope as the tables do: with a final slash, unless it is the root.
func stored(scope wire.Scope) string {
	if scope == "" {
		return ""
	}
	return string(scope) + "/"
}

func loaded(scope string) wire.Scope { return wire.Scope(strings.TrimSuffix(scope, "/")) }

// past returns the least stored scope after all those that a scope contains. "0" follows "/", and
// no scope holds the last code point, a non-character.
func past(scope wire.Scope) string {
	if scope == "" {
		return "\U0010FFFF"
	}
	return string(scope) + "0"
}
