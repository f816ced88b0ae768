package config

import (
	"os"
	"regexp"
	"strings"
)

var variable = regexp.MustCompile(`\$\$\{|\$\{(\w+)(:-[^}]*)?\}`)

// expand replaces ${VAR} and ${VAR:-default} within one value, so that a variable's text can never
// become structure. "$${" stands for "${". It also names a variable that is not set, and one that is empty.
// It gives up once the result is longer than maxValueBytes.
func expand(text string) (expanded, unset, empty string) {
	if len(text) > maxValueBytes || !strings.Contains(text, "${") {
		return text, "", ""
	}
	// No variable ends past the last brace, and the pattern would search that part again for each one that starts.
	end := strings.LastIndexByte(text, '}') + 1
	added := 0
	expanded = variable.ReplaceAllStringFunc(text[:end], func(match string) string {
		if added > maxValueBytes {
			return ""
		}
		parts := variable.FindStringSubmatch(match)
		value, set := os.LookupEnv(parts[1])
		added += len(value)
		switch {
		case parts[1] == "":
			return "${"
		case value == "" && parts[2] != "":
			return parts[2][len(":-"):]
		case !set:
			unset = parts[1]
		case value == "":
			empty = parts[1]
		}
		return value
	})
	return expanded + strings.ReplaceAll(text[end:], "$${", "${"), unset, empty
}
