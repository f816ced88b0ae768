package console

import (
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
)

const (
	maxDiffs     = 20      // items on one page
	maxDiffCells = 1 << 22 // past this, a text counts as replaced whole
	diffContext  = 3       // lines
)

// diffLine is "added", "removed", or without a kind if it stays.
type diffLine struct{ Kind, Text string }

// itemDiff is how one entity or subscriber has changed. It has no lines if only a secret has.
type itemDiff struct {
	config.Item
	Lines []diffLine
}

type diffs struct {
	Items    []itemDiff
	Unlisted int
}

func diffsOf(before, after config.Definitions) (d diffs, err error) {
	items := before.Differing(after)
	d.Unlisted = max(0, len(items)-maxDiffs)
	for _, item := range items[:min(len(items), maxDiffs)] {
		var keys hashKeys
		var texts [2]string
		for i, defs := range []config.Definitions{before, after} {
			if texts[i], err = defs.Text(item, keys.hide); err != nil {
				return d, err
			}
		}
		d.Items = append(d.Items, itemDiff{item, nearChanges(diff(slices.Collect(strings.Lines(texts[0])), slices.Collect(strings.Lines(texts[1]))))})
	}
	return d, nil
}

// diff keeps a longest common subsequence of two lists of lines.
func diff(a, b []string) (lines []diffLine) {
	common := func(int, int) int32 { return 0 } // its length from two places on
	if width := len(b) + 1; (len(a)+1)*width <= maxDiffCells {
		table := make([]int32, (len(a)+1)*width)
		common = func(i, j int) int32 { return table[i*width+j] }
		for i := len(a) - 1; i >= 0; i-- {
			for j := len(b) - 1; j >= 0; j-- {
				if table[i*width+j] = max(common(i+1, j), common(i, j+1)); a[i] == b[j] {
					table[i*width+j] = common(i+1, j+1) + 1
				}
			}
		}
	}
	for i, j := 0, 0; i < len(a) || j < len(b); {
		switch {
		case i < len(a) && j < len(b) && a[i] == b[j]:
			lines, i, j = append(lines, diffLine{"", a[i]}), i+1, j+1
		case i < len(a) && (j == len(b) || common(i+1, j) >= common(i, j+1)):
			lines, i = append(lines, diffLine{"removed", a[i]}), i+1
		default:
			lines, j = append(lines, diffLine{"added", b[j]}), j+1
		}
	}
	return lines
}

// nearChanges puts an ellipsis in place of the lines that are far from any change.
func nearChanges(lines []diffLine) (near []diffLine) {
	changed, gap := func(l diffLine) bool { return l.Kind != "" }, diffLine{Text: "…\n"}
	if !slices.ContainsFunc(lines, changed) {
		return nil
	}
	for i, line := range lines {
		if slices.ContainsFunc(lines[max(0, i-diffContext):min(len(lines), i+diffContext+1)], changed) {
			near = append(near, line)
		} else if len(near) == 0 || near[len(near)-1] != gap {
			near = append(near, gap)
		}
	}
	return near
}
