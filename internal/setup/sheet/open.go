package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// MaxBytes is the size of the largest file that Open reads.
const MaxBytes = 16 << 20

// The other limits of a sheet, which docs/configuration.md states.
const (
	maxUnzippedBytes = 64 << 20
	maxTitleLines    = 20 // how far down a file the headings may be
	maxLines         = 50_000
	maxLineBytes     = 256 << 10
	maxCells         = 2_000_000
	maxColumns       = 1000
	maxProblems      = 100 // that are reported
)

// Options is what a user says about a file.
type Options struct {
	Encoding string            // of a CSV file; default: UTF-8
	Sheet    string            // of a workbook; default: the only visible one that has the headings
	Headings map[string]string // what some of the file's headings stand for; "" skips a column without a warning
	Entities []string          // those that a sheet of rules may name; nil accepts any name
}

// Table is the part of a file below its headings.
type Table struct {
	Required []string // the set of Layout.Required that the file has
	Lines    []Line   // without the blank ones
	Skipped  []string // what was not read, which the user must be told: unknown headings, other sheets and a total

	columns    map[string]int
	isWorkbook bool
}

// Line is one line of a table.
type Line struct {
	Number  int
	Problem error // why its cells cannot be trusted

	cells   []string
	columns map[string]int
}

// row is a line as the file has it.
type row struct {
	number  int
	cells   []string
	problem error
}

// Open reads an .xlsx workbook or a CSV file, whichever the content is.
func Open(r io.Reader, options Options, layout Layout) (*Table, error) {
	finder, err := newHeadingFinder(layout, options.Headings)
	if err != nil {
		return nil, err
	}
	file, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	switch {
	case len(file) > MaxBytes:
		return nil, fmt.Errorf("the file is larger than %d MiB; split it, or check that it is the file you mean", MaxBytes>>20)
	case bytes.HasPrefix(file, []byte("\xd0\xcf\x11\xe0")):
		return nil, errors.New("the file is an .xls workbook, or has a password; in the spreadsheet, save it as .xlsx without a password")
	case bytes.HasPrefix(file, []byte("PK\x03\x04")):
		return openWorkbook(file, options.Sheet, finder)
	}
	return openCSV(file, options.Encoding, finder)
}

func newTable(found headings, rows []row) (*Table, error) {
	if err := found.check(); err != nil {
		return nil, err
	}
	t := &Table{Required: found.required, Skipped: found.skipped(rows), columns: found.columns}
	for _, r := range rows {
		if !isBlank(r.cells) && !found.areRepeatedIn(r) {
			t.Lines = append(t.Lines, Line{Number: r.number, Problem: r.problem, cells: r.cells, columns: found.columns})
		}
	}
	return t, nil
}

// Has reports whether the table has one of its layout's columns.
func (t *Table) Has(heading string) bool {
	_, has := t.columns[heading]
	return has
}

// SkipTotal removes the last line if it is a total.
func (t *Table) SkipTotal() {
	last := len(t.Lines) - 1
	if last >= 0 && t.Lines[last].IsTotal() {
		t.Skipped = append(t.Skipped, fmt.Sprintf("the total on line %d", t.Lines[last].Number))
		t.Lines = t.Lines[:last]
	}
}

// Cell returns the text under one of the layout's headings, or "" if the file lacks it.
func (l Line) Cell(heading string) string {
	i, has := l.columns[heading]
	if !has {
		return ""
	}
	return cellAt(l.cells, i)
}

// A total's cells, once normalized: "合计" or "total:3schools", and "1,200", "共3所", a dash or nothing.
var (
	totalLabel = regexp.MustCompile(`^([合总總共小累][计計]|汇总|[彙匯]總|总[数和]|求和|集計|` +
		`(grand|sub)?totals?|sum(me)?|(gesamt)?ergebnis|gesamt)([:(]?共?\d.*)?$`)
	totalCount = regexp.MustCompile(`^(共?\d[\d,.]*[%\pL]*|[-—/]*)$`)
)

// IsTotal reports whether a line has a word such as 合计 or Total, and otherwise only counts.
func (l Line) IsTotal() bool {
	labelled := false
	for _, cell := range l.cells {
		text := normalize(cell)
		switch {
		case totalLabel.MatchString(text):
			labelled = true
		case !totalCount.MatchString(text):
			return false
		}
	}
	return labelled
}

func cellAt(cells []string, i int) string {
	if i >= len(cells) {
		return ""
	}
	return cells[i]
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}
