package sheet

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrEncoding says that a CSV file is not text in the encoding that it was read in.
var ErrEncoding = errors.New("the file is not text in the encoding")

// openCSV lets the line of headings decide whether commas, semicolons or tabs separate the cells.
func openCSV(file []byte, encoding string, finder headingFinder) (*Table, error) {
	text, err := decode(file, cmp.Or(encoding, "UTF-8"))
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	if err := checkSize(text); err != nil {
		return nil, err
	}
	text = keepLineBreaks(text)
	for _, separator := range ",;\t" {
		in := csv.NewReader(bytes.NewReader(text))
		in.Comma = separator
		in.FieldsPerRecord = -1 // lines may differ in length
		for range maxTitleLines {
			cells, err := in.Read()
			if err != nil { // a malformed line is not the headings
				continue
			}
			number, _ := in.FieldPos(0)
			if found, ok := finder.find(row{number: number, cells: cells}); ok {
				return readCSV(in, found)
			}
		}
	}
	return nil, ErrNoHeadings
}

// decode returns a file as UTF-8. A byte order mark overrides the encoding's name.
func decode(file []byte, name string) ([]byte, error) {
	encoding, err := htmlindex.Get(name)
	if err != nil {
		return nil, fmt.Errorf("%q is no known encoding; use a name such as utf-8, gbk, gb18030, big5 or windows-1252", name)
	}
	isUTF8 := encoding == unicode.UTF8
	var decoder transform.Transformer = encoding.NewDecoder()
	if isUTF8 {
		decoder = transform.Nop // its decoder would replace invalid bytes, as the others do
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(decoder), file)
	if err != nil || !utf8.Valid(text) || !isUTF8 && bytes.ContainsRune(text, utf8.RuneError) {
		return nil, fmt.Errorf(`%w %s; in the spreadsheet, save it as .xlsx or "CSV UTF-8"`, ErrEncoding, name)
	}
	return text, nil
}

// readCSV reads the lines below the headings.
func readCSV(in *csv.Reader, found headings) (*Table, error) {
	var rows []row
	for {
		cells, err := in.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf(`%w; put a cell that holds quotes in quotes, and double those inside: """text"""`, err)
		}
		r := row{cells: cells}
		r.number, _ = in.FieldPos(0)
		if len(cells) > len(found.cells) && !isBlank(cells[len(found.cells):]) {
			r.problem = fmt.Errorf("has more cells than headings; put a cell that holds %q in quotes", in.Comma)
		}
		rows = append(rows, r)
	}
	return newTable(found, rows)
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
