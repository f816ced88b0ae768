// Package schema embeds every DDL file: the store's migrations, each source engine's capture
// objects, and each target engine's bookkeeping.
package schema

import "embed"

// Store holds the store's migrations, which run in the order of their names. A released one is
// never edited.
//
//go:embed store/*.sql
var Store embed.FS
