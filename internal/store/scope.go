package store

import (
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// encodeScope encodes a scope as the tables have it: with a final slash, unless it is the root.
func encodeScope(scope wire.Scope) string {
	if scope == "" {
		return ""
	}
	return string(scope) + "/"
}

func decodeScope(scope string) wire.Scope { return wire.Scope(strings.TrimSuffix(scope, "/")) }

// scopeEnd returns the exclusive upper bound of the encoded scopes at or below a scope. "0" follows "/" in
// byte order, and no scope contains the last code point, which is a non-character.
func scopeEnd(scope wire.Scope) string {
	if scope == "" {
		return "\U0010FFFF"
	}
	return string(scope) + "0"
}
