package console

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

// TestChinese holds zh.tsv to the phrases in the code and the pages, no fewer and no more.
func TestChinese(t *testing.T) {
	used := map[phrase]bool{config.EntityItem: true, config.SubscriberItem: true}
	for glob, pattern := range map[string]string{
		"pages/*":      `[{(]t "([^"]+)"`,
		"*.go":         `(?:phrase\(|say\(|audit\(|action(?:, notice)? :?= |Verifying\{.*\}, )"([^"]+)"`,
		"account/*.go": `(?:act\(actor|Audit\(ctx, name), "([^"]+)"`,
	} {
		names, _ := filepath.Glob(glob)
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			text, err := os.ReadFile(name)
			require.NoError(t, err)
			for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
				used[phrase(match[1])] = true
			}
		}
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(used)), slices.Collect(maps.Keys(chinese.phrases)))
	for from, to := range chinese.phrases {
		assert.Equal(t, strings.Count(string(from), "%s"), strings.Count(to, "%"), from)
	}
}

func TestKeyTextReadsBack(t *testing.T) {
	for _, key := range [][]string{{"7"}, {"12", "7"}, {""}, {" 7"}, {`["7"]`}, {"王"}} {
		assert.EqualValues(t, key, parseKey(strings.TrimSpace(keyText(key))))
	}
}

func TestDiffShowsOnlyTheNeighbourhood(t *testing.T) {
	var shown strings.Builder
	for _, line := range nearChanges(diff(strings.Split("abcdefghij", ""), strings.Split("abcdeXghij", ""))) {
		shown.WriteString(map[string]string{"added": "+", "removed": "-"}[line.Kind] + strings.TrimSpace(line.Text))
	}
	assert.Equal(t, "…cde-f+Xghi…", shown.String())
}
