package sheet

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf16"

	"github.com/xuri/excelize/v2"

	"github.com/tidings/tidings/internal/config"
)

// XLSXType is the media type of what WriteXLSX writes.
const XLSXType = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

const (
	textFormat  = 49 // the built-in number format "@", in which a spreadsheet keeps what is typed
	columnWidth = 28 // in characters
)

// notInXML matches the characters that the library would replace.
var notInXML = regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]`)

// WriteXLSX is Write for a workbook. Every cell is a text, and so are those that the user fills in later.
func WriteXLSX(w io.Writer, rules []config.Rule) error {
	book := excelize.NewFile()
	defer func() { _ = book.Close() }()
	text, err := book.NewStyle(&excelize.Style{NumFmt: textFormat})
	if err != nil {
		return err
	}
	out, err := book.NewStreamWriter(book.GetSheetName(0))
	if err != nil {
		return err
	}
	headingsStay := &excelize.Panes{Freeze: true, YSplit: 1, TopLeftCell: "A2", ActivePane: "bottomLeft"}
	if err := errors.Join(out.SetColStyle(1, width, text), out.SetColWidth(1, width, columnWidth), out.SetPanes(headingsStay)); err != nil {
		return err
	}
	for i, cells := range cellsOf(rules) {
		var values []any
		for _, cell := range cells {
			if len(utf16.Encode([]rune(cell))) > excelize.TotalCellChars || notInXML.MatchString(cell) {
				return fmt.Errorf("a workbook cannot hold the cell %.40q, which is too long or has a control character; use CSV", cell)
			}
			values = append(values, excelize.Cell{StyleID: text, Value: cell})
		}
		if err := out.SetRow(fmt.Sprintf("A%d", i+1), values); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return book.Write(w)
}
