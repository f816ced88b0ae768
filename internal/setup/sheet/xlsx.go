package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// ErrSeveralSheets says that more than one sheet of a workbook has the headings.
var ErrSeveralSheets = errors.New("several sheets have the headings")

// inexactFrom is the first number with 16 digits. A spreadsheet keeps 15, and turns the rest into zeros.
const inexactFrom = 1e15

// worksheet holds a sheet's cells as the spreadsheet shows them.
type worksheet struct {
	book *excelize.File
	name string
	rows []row // those that are not blank
}

func openWorkbook(file []byte, name string, finder headingFinder) (*Table, error) {
	if err := checkWorkbookSize(file); err != nil {
		return nil, err
	}
	// With both limits equal, the library writes no temporary file.
	limits := excelize.Options{UnzipSizeLimit: maxUnzippedBytes, UnzipXMLSizeLimit: maxUnzippedBytes}
	book, err := excelize.OpenReader(bytes.NewReader(file), limits)
	if err != nil {
		return nil, notAWorkbook(err)
	}
	defer func() { _ = book.Close() }()
	names, err := sheetsToRead(book, name)
	if err != nil {
		return nil, err
	}
	var table *Table
	var matching, skipped []string
	for _, name := range names {
		s := worksheet{book: book, name: name}
		t, err := s.table(finder)
		switch {
		case errors.Is(err, ErrNoHeadings) && len(s.rows) == 0:
		case errors.Is(err, ErrNoHeadings):
			skipped = append(skipped, fmt.Sprintf("the sheet %q, which lacks the headings", name))
		case err != nil:
			return nil, fmt.Errorf("sheet %q: %w", name, err)
		default:
			table = t
			matching = append(matching, name)
		}
	}
	if table == nil {
		return nil, ErrNoHeadings
	}
	if len(matching) > 1 {
		return nil, fmt.Errorf("%w: %q; keep one, or hide the others", ErrSeveralSheets, matching)
	}
	table.isWorkbook = true
	table.Skipped = append(table.Skipped, skipped...)
	return table, nil
}

func notAWorkbook(cause error) error {
	return fmt.Errorf("the file is damaged, or no .xlsx workbook (%w); in the spreadsheet, save it as .xlsx", cause)
}

// sheetsToRead returns the named sheet or, without a name, all visible ones.
func sheetsToRead(book *excelize.File, name string) ([]string, error) {
	names := book.GetSheetList()
	switch {
	case len(names) == 0:
		return nil, notAWorkbook(errors.New("it has no sheet"))
	case name == "":
		return slices.DeleteFunc(names, func(name string) bool {
			visible, _ := book.GetSheetVisible(name) // false for an invalid name
			return !visible
		}), nil
	case !slices.Contains(names, name):
		return nil, fmt.Errorf("the workbook has no sheet %q; it has %q", name, names)
	}
	return []string{name}, nil
}

func (s *worksheet) table(finder headingFinder) (*Table, error) {
	if err := s.readRows(); err != nil {
		return nil, err
	}
	if len(s.rows) == 0 { // as in a sheet that is a chart, which has no merged cells to ask for
		return nil, ErrNoHeadings
	}
	if err := s.fillMergedCells(); err != nil {
		return nil, err
	}
	for i, r := range s.rows[:min(len(s.rows), maxTitleLines)] {
		found, ok := finder.find(r)
		if !ok {
			continue
		}
		below := s.rows[i+1:]
		columns := slices.Sorted(maps.Values(found.columns))
		for n := range below {
			if below[n].problem == nil {
				below[n].problem = s.checkCells(below[n], columns)
			}
		}
		return newTable(found, below)
	}
	return nil, ErrNoHeadings
}

func (s *worksheet) readRows() error {
	in, err := s.book.Rows(s.name)
	if err != nil {
		return notAWorkbook(err)
	}
	defer func() { _ = in.Close() }()
	size := 0
	for number := 1; in.Next(); number++ {
		r := row{number: number}
		hidden := in.GetRowOpts().Hidden
		r.cells, err = in.Columns()
		if err != nil {
			return notAWorkbook(err)
		}
		if isBlank(r.cells) {
			continue
		}
		if hidden {
			r.problem = errors.New("is hidden, perhaps by a filter; show the line if it counts, and delete it if not")
		}
		s.rows = append(s.rows, r)
		for _, cell := range r.cells {
			size += len(cell)
		}
		if len(s.rows) > maxLines || size > MaxBytes {
			return fmt.Errorf("has more than %d lines or %d MiB of text; split it", maxLines, MaxBytes>>20)
		}
	}
	if err := in.Error(); err != nil {
		return notAWorkbook(err)
	}
	return nil
}

// fillMergedCells gives each row of a merged cell its text, in its first column. A blank row stays blank.
func (s *worksheet) fillMergedCells() error {
	merged, err := s.book.GetMergeCells(s.name, true)
	if err != nil {
		return notAWorkbook(err)
	}
	for _, m := range merged {
		left, top, startErr := excelize.CellNameToCoordinates(m.GetStartAxis())
		right, bottom, endErr := excelize.CellNameToCoordinates(m.GetEndAxis())
		if err := errors.Join(startErr, endErr); err != nil {
			return notAWorkbook(err)
		}
		first, hasTop := slices.BinarySearchFunc(s.rows, top, func(r row, number int) int { return r.number - number })
		text := ""
		if hasTop {
			text = cellAt(s.rows[first].cells, left-1)
		}
		for i := first; i < len(s.rows) && s.rows[i].number <= bottom && left <= maxColumns; i++ {
			cells := s.rows[i].cells
			cells = append(cells, make([]string, max(0, left-len(cells)))...)
			clear(cells[left:min(right, len(cells))]) // some spreadsheets keep the texts that a merged cell covers
			cells[left-1] = text
			s.rows[i].cells = cells
		}
	}
	return nil
}

// checkCells refuses a cell that does not show what was typed into it.
func (s *worksheet) checkCells(r row, columns []int) error {
	for _, column := range columns {
		cell, _ := excelize.CoordinatesToCellName(column+1, r.number) // both come from the workbook
		kind, kindErr := s.book.GetCellType(s.name, cell)
		raw, rawErr := s.book.GetCellValue(s.name, cell, excelize.Options{RawCellValue: true})
		formula, formulaErr := s.book.GetCellFormula(s.name, cell)
		if err := errors.Join(kindErr, rawErr, formulaErr); err != nil {
			return notAWorkbook(err)
		}
		number, _ := strconv.ParseFloat(raw, 64) // zero for a text
		isNumber := kind == excelize.CellTypeNumber || kind == excelize.CellTypeUnset
		switch {
		case isNumber && math.Abs(number) >= inexactFrom:
			return fmt.Errorf("the cell %s is a number of more than 15 digits, and a spreadsheet drops the rest; "+
				"format the column as text, and enter it again", cell)
		case kind == excelize.CellTypeError:
			return fmt.Errorf("the cell %s shows the error %s; correct its formula, or format it as text and enter it again", cell, raw)
		case formula != "" && strings.TrimSpace(raw) == "":
			return fmt.Errorf("the cell %s is a formula without a result; replace it with its value", cell)
		}
	}
	return nil
}
