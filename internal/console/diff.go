package console

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/tidings/tidings/internal/config"
)

const (
	maxDiffs    = 20 // items on one page
	diffContext = 3  // lines
)

// diffLine is one line of a diff. Its Kind is "added", "removed", or empty for a line of context.
type diffLine struct{ Kind, Text string }

// itemDiff is how one entity or subscriber has changed. It has no lines if only a secret has.
type itemDiff struct {
	config.Item
	Lines     []diffLine
	Conflicts bool // the change undoes someone else's
}

type diffs struct {
	Items    []itemDiff
	Unlisted int
}

// diffsOf compares the entities and subscribers of two revisions, without showing their secrets.
func diffsOf(before, after config.Definitions) (diffs, error) {
	items, omitted := firstRows(before.Differing(after), maxDiffs)
	all := diffs{Unlisted: omitted}
	for _, item := range items {
		var keys hashKeys
		oldText, err := before.Text(item, keys.hide)
		if err != nil {
			return diffs{}, err
		}
		newText, err := after.Text(item, keys.hide)
		if err != nil {
			return diffs{}, err
		}
		lines, err := diffLines(oldText, newText)
		if err != nil {
			return diffs{}, err
		}
		all.Items = append(all.Items, itemDiff{Item: item, Lines: lines})
	}
	return all, nil
}

var diffKinds = map[udiff.OpKind]string{udiff.Insert: "added", udiff.Delete: "removed"}

// diffLines returns the changed lines with their context. An ellipsis stands for each run of lines that is left out.
func diffLines(oldText, newText string) ([]diffLine, error) {
	unified, err := udiff.ToUnifiedDiff("", "", oldText, udiff.Lines(oldText, newText), diffContext)
	if err != nil {
		return nil, err
	}
	ellipsis := diffLine{Text: "…\n"}
	var lines []diffLine
	next := 1 // the number of the old text's first line after those shown
	for _, hunk := range unified.Hunks {
		if hunk.FromLine > next {
			lines = append(lines, ellipsis)
		}
		next = hunk.FromLine
		for _, line := range hunk.Lines {
			lines = append(lines, diffLine{Kind: diffKinds[line.Kind], Text: line.Content})
			if line.Kind != udiff.Insert {
				next++
			}
		}
	}
	if len(lines) > 0 && next <= strings.Count(oldText, "\n") {
		lines = append(lines, ellipsis)
	}
	return lines, nil
}
