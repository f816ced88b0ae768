package target

import (
	"crypto/sha256"
	"fmt"
	"unicode/utf8"
)

// postgresNameBytes is the length to which PostgreSQL cuts every name, in DDL and in queries alike.
const postgresNameBytes = 63

// CutName returns what PostgreSQL makes of a name.
func CutName(name string) string { return cut(name, postgresNameBytes) }

// HashedName returns a short name for a long one that CutName would confuse with another. A name that fits stays as it is.
func HashedName(name string) string {
	if len(name) <= postgresNameBytes {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("_%x", sum[:4])
	return cut(name, postgresNameBytes-len(suffix)) + suffix
}

func cut(name string, bytes int) string {
	if len(name) <= bytes {
		return name
	}
	for bytes > 0 && !utf8.RuneStart(name[bytes]) {
		bytes--
	}
	return name[:bytes]
}
