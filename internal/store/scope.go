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

// encodeAncestors returns the encoded scopes above a scope.
func encodeAncestors(scope wire.Scope) []string { return column(scope.Ancestors(), encodeScope) }

// sharedHeadPrefix starts the rows of the table "tip" that hold the last batch with shared messages in exactly one scope.
// Such a batch touches every scope below that one. No scope contains this character.
const sharedHeadPrefix = "#"

// headRows returns the keys of the rows of "tip" whose latest batch is a scope's head.
func headRows(scope wire.Scope) []string {
	rows := []string{encodeScope(scope)}
	for _, ancestor := range encodeAncestors(scope) {
		rows = append(rows, sharedHeadPrefix+ancestor)
	}
	return rows
}

// childToward returns the scope one level below an ancestor on the way to a scope.
func childToward(ancestor, scope wire.Scope) wire.Scope { return scope.Prefixes()[ancestor.Depth()+1] }
