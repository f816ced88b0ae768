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

// TestChinese checks that zh.tsv has exactly the phrases that the code and the pages use.
func TestChinese(t *testing.T) {
	used := map[phrase]bool{config.EntityItem: true, config.SubscriberItem: true}
	for glob, pattern := range map[string]string{
		"pages/*":                  `[{(]t "([^"]+)"`,
		"*.go":                     `(?:phrase\(|say\(|audit\(|action :?= )"([^"]+)"`,
		"../site/status/trace*.go": `(?:note\(|Verdict = )"([^"]+)"`,
		"../site/admin/*.go":       `(?:sentence\(|Action: )"([^"]+)"`,
		"../setup/mapping/*.go":    `(?:Title|Help|Label|Text): +"([^"]{2,})"`,
		"account/*.go":             `(?:auditEntry\(actor|Audit\(ctx, name), "([^"]+)"`,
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
	// Each letter is one line.
	text := func(letters string) string { return regexp.MustCompile(`.`).ReplaceAllString(letters, "$0\n") }
	for _, c := range []struct{ before, after, want string }{
		{before: "abcdefghij", after: "abcdeXghij", want: "…cde-f+Xghi…"},
		{before: "abcdefghij", after: "XbcdefghiY", want: "-a+Xbcd…ghi-j+Y"},
		{before: "abcdefg", after: "abcXefg", want: "abc-d+Xefg"},
		{before: "abcde", after: "abcdeX", want: "…cde+X"},
		{before: "", after: "ab", want: "+a+b"},
		{before: "ab", after: "", want: "-a-b"},
		{before: "ab", after: "ab", want: ""},
	} {
		lines, err := diffLines(text(c.before), text(c.after))
		require.NoError(t, err)
		var shown strings.Builder
		for _, line := range lines {
			shown.WriteString(map[string]string{"added": "+", "removed": "-"}[line.Kind] + strings.TrimSpace(line.Text))
		}
		assert.Equal(t, c.want, shown.String())
	}
}
