package config

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// TextReader drops the byte order mark that Windows programs put before a text, and turns UTF-16 into UTF-8.
// Input without a mark passes unchanged.
func TextReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadFile returns the text of a config, or of a file that one names. It refuses one that is too large or has no end.
func ReadFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(TextReader(file), MaxFileBytes+1))
	if len(text) > MaxFileBytes {
		return nil, fmt.Errorf("%s: larger than %d MiB; check that it is the file you mean", name, MaxFileBytes>>20)
	}
	return text, err
}

// ReadYAML is ReadFile for a file that the YAML library will parse.
func ReadYAML(name string) ([]byte, error) {
	text, err := ReadFile(name)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("%s:%d: the text is in another encoding, such as GBK or ANSI; save it as UTF-8", name, number)
		}
	}
	return text, CheckSize(name, text)
}
