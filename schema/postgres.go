package schema

import "embed"

// Postgres holds the capture objects of a PostgreSQL source: base.sql, which may be run again and
// has a blank line after each statement, and the templates of the trigger functions' bodies.
//
//go:embed postgres/*.sql
var Postgres embed.FS
