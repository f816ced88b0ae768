package schema

import (
	"embed"
	"strings"
)

//go:embed target/*.sql
var targets embed.FS

// Target returns the statements that make a SQL engine's bookkeeping, without their semicolons.
// Each can be repeated, and the last one records the format, so an install that broke off is redone.
func Target(engine string) []string {
	script, err := targets.ReadFile("target/" + engine + ".sql")
	if err != nil {
		panic(err) // The file is part of the program.
	}
	return strings.Split(strings.TrimSuffix(string(script), ";\n"), ";\n\n")
}
