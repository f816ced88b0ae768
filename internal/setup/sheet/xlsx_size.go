package sheet

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/xuri/excelize/v2"
)

// checkWorkbookSize runs before the library, which holds a sheet in memory with all the gaps between its cells.
// It also finds a sheet that is cut short, where the library would return the first rows and no error.
func checkWorkbookSize(file []byte) error {
	archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return notAWorkbook(err)
	}
	var unzipped uint64
	for _, part := range archive.File {
		unzipped += min(part.UncompressedSize64, maxUnzippedBytes+1) // package zip reads no more than a part states
	}
	if unzipped > maxUnzippedBytes {
		return fmt.Errorf("the workbook is larger than %d MiB when unzipped; copy the cells into a new one, or split it",
			maxUnzippedBytes>>20)
	}
	var size extent
	for _, part := range archive.File {
		if !strings.EqualFold(path.Ext(part.Name), ".xml") {
			continue
		}
		if err := size.add(part); err != nil {
			return notAWorkbook(err)
		}
		if size.cells > maxCells || size.merged > maxLines {
			return fmt.Errorf("the workbook has more than %d cells or %d merged ones; split it, and delete empty rows and columns",
				maxCells, maxLines)
		}
	}
	return nil
}

// extent counts a workbook's merged cells, and the cells of each row up to its last one.
type extent struct{ cells, merged int }

func (e *extent) add(part *zip.File) error {
	content, err := part.Open()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	in := xml.NewDecoder(content)
	in.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil } // only the elements matter
	width := 0
	for e.cells <= maxCells {
		token, err := in.Token()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !strings.Contains(part.Name, "worksheets/") { // other programs' parts need not be UTF-8
			break
		}
		if err != nil {
			return err
		}
		element, _ := token.(xml.StartElement)
		switch element.Name.Local {
		case "row":
			width = 0
		case "mergeCell":
			e.merged++
		case "c":
			column := max(width+1, columnOf(element))
			e.cells += column - width
			width = column
		}
	}
	return nil
}

// columnOf returns a cell's column, or zero if it states none.
func columnOf(cell xml.StartElement) int {
	for _, attribute := range cell.Attr {
		if attribute.Name.Local == "r" {
			column, _, _ := excelize.CellNameToCoordinates(attribute.Value)
			return column
		}
	}
	return 0
}
