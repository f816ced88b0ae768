package sheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNoHeadings says that Open found no line of headings.
var ErrNoHeadings = errors.New("the headings are missing")

// The limits of a sheet, which docs/configuration.md states.
const (
	maxTitleLines = 20 // how far down a file the headings may be
	maxBytes      = 16 << 20
	maxLines      = 50_000
	maxLineBytes  = 256 << 10
	maxCells      = 2_000_000
	maxColumns    = 1000
	maxProblems   = 100 // that are reported
)

// Open reads a spreadsheet's CSV up to the first line that wanted accepts as its headings, which are
// trimmed and in lower case. That line decides whether commas, semicolons or tabs separate the cells.
func Open(r io.Reader, wanted func(headings []string) bool) (*csv.Reader, []string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return nil, nil, err
	}
	if len(text) > maxBytes {
		return nil, nil, fmt.Errorf("the file is larger than %d MiB; split it, or check that it is the file you mean", maxBytes>>20)
	}
	if !utf8.Valid(text) || bytes.HasPrefix(text, []byte("PK\x03\x04")) {
		return nil, nil, errors.New(`the file is not UTF-8 text; in the spreadsheet, save it as "CSV UTF-8"`)
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	if err := checkSize(text); err != nil {
		return nil, nil, err
	}
	text = keepLineBreaks(text)
	for _, separator := range ",;\t" {
		in := csv.NewReader(bytes.NewReader(text))
		in.Comma = separator
		in.FieldsPerRecord = -1 // lines may differ in length
		for range maxTitleLines {
			headings, _ := in.Read() // a malformed line is not the headings
			for i := range headings {
				headings[i] = strings.ToLower(strings.TrimSpace(headings[i]))
			}
			if !wanted(headings) {
				continue
			}
			if len(headings) > maxColumns {
				return nil, nil, fmt.Errorf("the sheet has more than %d columns; delete those that you do not need", maxColumns)
			}
			return in, headings, nil
		}
	}
	return nil, nil, ErrNoHeadings
}

// checkSize runs before the separator is known, so it takes each of the three for the start of a cell.
func checkSize(text []byte) error {
	number, cells := 0, 0
	for line := range bytes.Lines(text) {
		number++
		cells += bytes.Count(line, []byte(",")) + bytes.Count(line, []byte(";")) + bytes.Count(line, []byte("\t")) + 1
		switch {
		case len(line) > maxLineBytes:
			return fmt.Errorf("line %d: is longer than %d KiB; shorten its cells", number, maxLineBytes>>10)
		case number > maxLines:
			return fmt.Errorf("the file has more than %d lines; split it, and delete empty lines", maxLines)
		case cells > maxCells:
			return fmt.Errorf("the file has more than %d cells; split it, and delete empty columns", maxCells)
		}
	}
	return nil
}

// keepLineBreaks doubles the CR of a CRLF within quotes, because package csv drops one.
func keepLineBreaks(text []byte) []byte {
	kept := make([]byte, 0, len(text))
	quoted := false
	for i, char := range text {
		if char == '"' {
			quoted = !quoted
		}
		if quoted && char == '\n' && text[i-1] == '\r' {
			kept = append(kept, '\r')
		}
		kept = append(kept, char)
	}
	return kept
}
