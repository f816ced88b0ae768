package sheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNoHeadings says that Open found no line of headings.
var ErrNoHeadings = errors.New("the headings are missing")

// maxTitleLines is how far down a file the headings may stand.
const maxTitleLines = 20

// Open reads a spreadsheet's CSV up to the first line that wanted accepts as its headings, which are
// trimmed and in lower case. That line decides whether commas, semicolons or tabs part the cells.
func Open(r io.Reader, wanted func(headings []string) bool) (*csv.Reader, []string, error) {
	text, err := io.ReadAll(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, nil, err
	}
	if !utf8.Valid(text) || bytes.HasPrefix(text, []byte("PK\x03\x04")) {
		return nil, nil, errors.New(`the file is not UTF-8 text; in the spreadsheet, save it as "CSV UTF-8"`)
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	text = keepLineBreaks(text)
	for _, separator := range ",;\t" {
		in := csv.NewReader(bytes.NewReader(text))
		in.Comma, in.FieldsPerRecord = separator, -1
		for range maxTitleLines {
			headings, _ := in.Read() // a malformed line is not the headings
			for i := range headings {
				headings[i] = strings.ToLower(strings.TrimSpace(headings[i]))
			}
			if wanted(headings) {
				return in, headings, nil
			}
		}
	}
	return nil, nil, ErrNoHeadings
}

// keepLineBreaks doubles the CR of a CRLF within quotes, because package csv drops one.
func keepLineBreaks(text []byte) []byte {
	parts := bytes.Split(text, []byte(`"`))
	for i := 1; i < len(parts); i += 2 {
		parts[i] = bytes.ReplaceAll(parts[i], []byte("\r\n"), []byte("\r\r\n"))
	}
	return bytes.Join(parts, []byte(`"`))
}
