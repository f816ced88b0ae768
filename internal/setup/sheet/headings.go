package sheet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/unicode/norm"
)

// ErrNoHeadings says that Open found no line of headings.
var ErrNoHeadings = errors.New("the headings are missing")

// Layout names the columns that a reader knows.
type Layout struct {
	Required [][]string // a line of headings has one of these sets; the earlier ones are preferred
	Optional []string
	Synonyms map[string][]string // the headings that stand in for a missing one; the earlier ones are preferred
}

// normalize removes what does not distinguish headings: case, width, spaces, and a star or colon at either end.
func normalize(heading string) string {
	return strings.Trim(strings.Join(strings.Fields(strings.ToLower(norm.NFKC.String(heading))), ""), "*:")
}

// headingFinder recognizes the line of headings.
type headingFinder struct {
	Layout
	renamed map[string]string // by the user; both sides are normalized
}

func newHeadingFinder(layout Layout, renamed map[string]string) (headingFinder, error) {
	f := headingFinder{Layout: layout, renamed: map[string]string{}}
	known := append(slices.Concat(layout.Required...), layout.Optional...)
	for from, to := range renamed {
		isKnown := slices.ContainsFunc(known, func(name string) bool { return normalize(name) == normalize(to) })
		if to != "" && !isKnown {
			return f, fmt.Errorf("the heading %q cannot stand for %q; use one of: %s", from, to, strings.Join(known, ", "))
		}
		f.renamed[normalize(from)] = normalize(to)
	}
	return f, nil
}

// headings is a line of headings, matched with a layout.
type headings struct {
	row
	names    []string // normalized and renamed
	renamed  map[string]string
	required []string
	columns  map[string]int // by the layout's name
}

// find reports whether a row is the line of headings. A set that is there under its own names beats one that needs synonyms.
func (f headingFinder) find(r row) (headings, bool) {
	h := headings{row: r, renamed: f.renamed}
	for _, cell := range r.cells {
		name := normalize(cell)
		if to, isRenamed := f.renamed[name]; isRenamed {
			name = to
		}
		h.names = append(h.names, name)
	}
	for _, synonyms := range []map[string][]string{nil, f.Synonyms} {
		for _, required := range f.Required {
			h.required = required
			h.columns = map[string]int{}
			if h.assign(required, synonyms) {
				h.assign(f.Optional, f.Synonyms)
				return h, true
			}
		}
	}
	return headings{}, false
}

// assign gives each name its own column, or else the first free one among its synonyms. It reports whether all have one.
func (h headings) assign(names []string, synonyms map[string][]string) bool {
	complete := true
	for _, name := range names {
		at := slices.Index(h.names, normalize(name))
		for _, synonym := range synonyms[name] {
			if i := slices.Index(h.names, synonym); at < 0 && !h.isUsed(i) {
				at = i
			}
		}
		if at < 0 {
			complete = false
			continue
		}
		h.columns[name] = at
	}
	return complete
}

func (h headings) isUsed(column int) bool {
	return slices.Contains(slices.Collect(maps.Values(h.columns)), column)
}

func (h headings) check() error {
	if len(h.cells) > maxColumns {
		return fmt.Errorf("the sheet has more than %d columns; delete those that you do not need", maxColumns)
	}
	for i, name := range h.names {
		if first := slices.Index(h.names, name); first < i && h.isUsed(first) {
			return fmt.Errorf("line %d: the heading %q appears twice; keep one of the two", h.number, name)
		}
	}
	for from := range h.renamed {
		if !slices.ContainsFunc(h.cells, func(cell string) bool { return normalize(cell) == from }) {
			return fmt.Errorf("line %d: has no heading %q; it has %.40q", h.number, from, h.cells)
		}
	}
	return nil
}

// areRepeatedIn reports whether a row has the headings again, as on a new page, or where they are merged over two rows.
func (h headings) areRepeatedIn(r row) bool {
	for _, i := range h.columns {
		if cellAt(r.cells, i) != h.cells[i] {
			return false
		}
	}
	return true
}

// skipped describes the columns that are not read, apart from empty ones without a heading and those that the user skips.
func (h headings) skipped(rows []row) (columns []string) {
	width := len(h.cells)
	for _, r := range rows {
		width = max(width, len(r.cells))
	}
	for i := range min(width, maxColumns) {
		heading := strings.TrimSpace(cellAt(h.cells, i))
		_, isRenamed := h.renamed[normalize(heading)]
		switch {
		case h.isUsed(i), isRenamed && cellAt(h.names, i) == "":
		case heading != "":
			columns = append(columns, fmt.Sprintf("the column %.80q", heading))
		case slices.ContainsFunc(rows, func(r row) bool { return strings.TrimSpace(cellAt(r.cells, i)) != "" }):
			letters, _ := excelize.ColumnNumberToName(i + 1) // maxColumns is within its range
			columns = append(columns, fmt.Sprintf("the column %s, which has no heading", letters))
		}
	}
	return columns
}
