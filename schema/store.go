// Package schema embeds every DDL file: the store's migrations, each source engine's capture
// objects, and each target engine's bookkeeping.
package schema

import "embed"

// Store holds the store's migrations, which run in the order of their names. Each name starts with
// the format that the migration leaves. What a released migration makes never changes.
//
//go:embed store/*.sql
var Store embed.FS
