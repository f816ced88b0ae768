// Package sheet reads .xlsx and CSV files as offices keep them, and moves rules to and from them. A line is one
// column's rule. A line without a column starts a rule and holds what belongs to the whole of it.
package sheet

import (
	"bufio"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/config"
)

// The cells of a line. Those after description are written only when some rule needs them.
const (
	entity = iota
	table
	column
	value
	description
	where
	each
	key
	create
	deletion
	deleted
	width
)

type line [width]string

var header = line{"entity", "table", "column", "value", "description", "where", "each", "key", "create", "delete", "deleted"}

// bom makes Excel read the file as UTF-8.
const bom = "\ufeff"

// Write writes rules as CSV so that Read returns them exactly, apart from spaces around a cell, and no cell can
// run as a formula.
func Write(w io.Writer, rules []config.Rule) error {
	out := bufio.NewWriter(w)
	_, _ = out.WriteString(bom) // Flush reports the error
	for _, cells := range cellsOf(rules) {
		for i := range cells {
			cells[i] = quote(cells[i])
		}
		_, _ = out.WriteString(strings.Join(cells, ",") + "\r\n")
	}
	return out.Flush()
}

// cellsOf returns the headings and the lines of some rules.
func cellsOf(rules []config.Rule) (rows [][]string) {
	var lines []line
	seen := map[[2]string]bool{}
	for _, r := range rules {
		whole := line{
			entity: r.Entity, table: r.Table, description: r.Description,
			where: r.Where, each: r.Each, key: formatKey(r.Key), deletion: string(r.Delete),
		}
		if r.Create {
			whole[create] = "true"
		}
		name := [2]string{r.Entity, r.Table}
		if seen[name] || len(r.Columns) == 0 || whole != (line{entity: r.Entity, table: r.Table}) {
			lines = append(lines, whole)
		}
		seen[name] = true
		for _, c := range r.Columns {
			lines = append(lines, line{entity: r.Entity, table: r.Table, column: c.Name, value: c.Value, description: c.Description})
		}
		for _, c := range r.Deleted {
			lines = append(lines, line{entity: r.Entity, table: r.Table, column: c.Name, deleted: c.Value, description: c.Description})
		}
	}
	var used []int
	for i := range width {
		if i <= description || slices.ContainsFunc(lines, func(l line) bool { return l[i] != "" }) {
			used = append(used, i)
		}
	}
	for _, l := range append([]line{header}, lines...) {
		cells := make([]string, len(used))
		for n, i := range used {
			cells[n] = l[i]
		}
		rows = append(rows, cells)
	}
	return rows
}

// formulaLike matches a cell that a spreadsheet might run, with or without the apostrophes that
// prevent it. Write adds one apostrophe and Read takes one off, so 'text' needs no escape.
var formulaLike = regexp.MustCompile(`^'*(?:[\t\r\n]|[\s\pZ]*[-+=@＝＋－＠])`)

// quote quotes every cell, since a spreadsheet may cut an unquoted one at a semicolon or a tab.
func quote(cell string) string {
	if formulaLike.MatchString(cell) {
		cell = "'" + cell
	}
	return `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
}

func unescape(cell string) string {
	if strings.HasPrefix(cell, "'") && formulaLike.MatchString(cell) {
		return cell[1:]
	}
	return cell
}

// formatKey writes "a, b", or a JSON array where the names would not survive that.
func formatKey(names []string) string {
	text := strings.Join(names, ", ")
	if slices.Equal(parseKey(text), names) {
		return text
	}
	array, _ := json.Marshal(names)
	return string(array)
}

var chineseCommas = strings.NewReplacer("，", ",", "、", ",")

func parseKey(text string) (names []string) {
	if text == "" {
		return nil
	}
	if strings.HasPrefix(text, "[") {
		if err := json.Unmarshal([]byte(text), &names); err == nil {
			return names
		}
	}
	names = strings.Split(chineseCommas.Replace(text), ",")
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	return names
}
