// Package education holds the example that "tidings demo" runs: a city's school database, and the
// city, a district and a school that each receive their own part of it.
package education

import _ "embed"

// The example's files.
var (
	//go:embed tidings.yaml
	Config string
	//go:embed schema.sql
	Schema string
	//go:embed seed.sql
	Seed string
	//go:embed changes.sql
	Changes string
	//go:embed migration.sql
	Migration string
	//go:embed district.sql
	District string
)
