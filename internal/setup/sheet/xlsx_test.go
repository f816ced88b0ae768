package sheet_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/sheet"
)

const first = "Sheet1"

var schools = sheet.Layout{
	Required: [][]string{{"district", "school"}}, Optional: []string{"name"}, Synonyms: map[string][]string{"name": {"学校名称"}},
}

type workbook struct {
	*excelize.File
	t *testing.T
}

// newWorkbook has a title, an empty row, the headings in row 3, and then the rows.
func newWorkbook(t *testing.T, rows ...[]any) workbook {
	t.Helper()
	b := workbook{File: excelize.NewFile(), t: t}
	b.fill(first, append([][]any{{"学校名单"}, {}, {"学校名称", "district", "school"}}, rows...)...)
	b.must(b.MergeCell(first, "A1", "C1"))
	return b
}

func (b workbook) must(err error) {
	b.t.Helper()
	require.NoError(b.t, err)
}

func (b workbook) fill(name string, rows ...[]any) {
	_, err := b.NewSheet(name)
	b.must(err)
	for i, row := range rows {
		b.must(b.SetSheetRow(name, fmt.Sprintf("A%d", i+1), &row))
	}
}

func (b workbook) open(options sheet.Options) (*sheet.Table, error) {
	file, err := b.WriteToBuffer()
	b.must(err)
	return sheet.Open(file, options, schools)
}

// lines returns each line's number, and its cells or its problem.
func (b workbook) lines(options sheet.Options) (lines []string) {
	table, err := b.open(options)
	b.must(err)
	for _, l := range table.Lines {
		text := strings.Join([]string{l.Cell("name"), l.Cell("district"), l.Cell("school")}, " ")
		if l.Problem != nil {
			text, _, _ = strings.Cut(l.Problem.Error(), ";")
		}
		lines = append(lines, fmt.Sprintf("%d: %s", l.Number, text))
	}
	return lines
}

func TestAWorkbooksCellsAreReadAsShown(t *testing.T) {
	t.Parallel()
	b := newWorkbook(t,
		[]any{"A", 7, "012"}, []any{"B", nil, 510107101123456}, []any{}, []any{"C", "08", "510107101123456789"},
		[]any{"D", "08", 5.10107101123456e17}, []any{}, []any{"E", "08", 1}, []any{"F", "08", 2}, []any{"G", "08"})
	twoDigits, err := b.NewStyle(&excelize.Style{CustomNumFmt: new("00")})
	require.NoError(t, err)
	b.must(b.SetCellStyle(first, "B4", "B4", twoDigits))
	b.must(b.MergeCell(first, "B4", "B6"))
	b.must(b.SetRowVisible(first, 9, false))
	b.must(b.SetRowVisible(first, 10, false))
	b.must(b.SetCellFormula(first, "C12", "C11+1"))
	assert.Equal(t, []string{
		"4: A 07 012", "5: B 07 510107101123456", "7: C 08 510107101123456789",
		"8: the cell C8 is a number of more than 15 digits, and a spreadsheet drops the rest",
		"10: is hidden, perhaps by a filter", "11: F 08 2", "12: the cell C12 is a formula without a result",
	}, b.lines(sheet.Options{}))
}

func TestHeadingsMayBeMergedOverTwoRows(t *testing.T) {
	t.Parallel()
	b := newWorkbook(t, []any{nil, nil, nil, "电话"}, []any{"A", "07", "1", "138"})
	for _, column := range []string{"A", "B", "C"} {
		b.must(b.MergeCell(first, column+"3", column+"4"))
	}
	assert.Equal(t, []string{"5: A 07 1"}, b.lines(sheet.Options{}))
	table, err := b.open(sheet.Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"the column D, which has no heading"}, table.Skipped)
}

func TestOneOfSeveralSheetsIsRead(t *testing.T) {
	t.Parallel()
	b := newWorkbook(t, []any{"A", "07", "1"})
	b.fill("Notes", []any{"Fill in every cell"})
	b.fill("Empty")
	b.fill("成华", []any{"district", "school"}, []any{"08", "2"})
	_, err := b.open(sheet.Options{})
	require.ErrorIs(t, err, sheet.ErrSeveralSheets)
	_, err = b.open(sheet.Options{Sheet: "武侯"})
	require.ErrorContains(t, err, `has no sheet "武侯"; it has ["Sheet1" "Notes" "Empty" "成华"]`)
	assert.Equal(t, []string{"2:  08 2"}, b.lines(sheet.Options{Sheet: "成华"}))

	b.must(b.SetSheetVisible("成华", false))
	assert.Equal(t, []string{"4: A 07 1"}, b.lines(sheet.Options{}))
	table, err := b.open(sheet.Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{`the sheet "Notes", which lacks the headings`}, table.Skipped)
}

func TestAWrittenWorkbookHasOnlyTexts(t *testing.T) {
	t.Parallel()
	rules := []config.Rule{{Entity: "教师", Table: "007", Create: true, Key: []string{"a", "b"}}}
	for i, text := range []string{"=1+1", "-paid", "'-'", "@a", "007", "510107101123456789", "a\r\nb\n", "_x0041_", "<&>"} {
		rules[0].Columns = append(rules[0].Columns, config.Column{Name: fmt.Sprint(i), Value: text, Description: text})
	}
	var file bytes.Buffer
	require.NoError(t, sheet.WriteXLSX(&file, rules))
	book, err := excelize.OpenReader(bytes.NewReader(file.Bytes()))
	require.NoError(t, err)
	kind, err := book.GetCellType(first, "D3")
	require.NoError(t, err)
	assert.Equal(t, excelize.CellTypeInlineString, kind)
	back, err := sheet.Read(&file, sheet.Options{})
	require.NoError(t, err)
	assert.Equal(t, sheet.Rules{Rules: rules}, back)

	for _, text := range []string{"a\x00", strings.Repeat("a", 32768)} {
		assert.ErrorContains(t, sheet.WriteXLSX(io.Discard, []config.Rule{{Entity: "a", Description: text}}), "use CSV")
	}
}

func TestWhatIsNoUsableWorkbookIsNamed(t *testing.T) {
	t.Parallel()
	zipped := func(name, content string) string {
		var file strings.Builder
		archive := zip.NewWriter(&file)
		part, err := archive.Create(name)
		require.NoError(t, err)
		_, err = io.WriteString(part, content)
		require.NoError(t, err)
		require.NoError(t, archive.Close())
		return file.String()
	}
	const part = "xl/worksheets/sheet1.xml"
	for want, file := range map[string]string{
		"is an .xls workbook":              "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
		"not a valid zip file":             "PK\x03\x04",
		"no .xlsx workbook":                zipped("content.xml", "<document/>"),
		"unexpected EOF":                   zipped(part, "<sheetData><row>"),
		"larger than 64 MiB when unzipped": zipped(part, strings.Repeat(" ", 64<<20+1)),
		"more than 2000000 cells":          zipped(part, strings.Repeat(`<row><c r="XFD1"/></row>`, 200)),
	} {
		_, err := sheet.Read(strings.NewReader(file), sheet.Options{})
		assert.ErrorContains(t, err, want)
	}
}
