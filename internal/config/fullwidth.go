package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// lookalike is a character that a Chinese input method types in place of one of YAML's.
type lookalike struct{ typed, name, meant string }

// lookalikes has the likeliest causes first.
var lookalikes = []lookalike{
	{typed: "：", name: "a full-width colon (：)", meant: ": "},
	{typed: "，", name: "a full-width comma (，)", meant: ", "},
	{typed: "\u3000", name: "a full-width space", meant: "  "},
	{typed: "\u00a0", name: "a no-break space", meant: " "},
	{typed: "“", name: "full-width quotes (“ ”)", meant: `"`},
	{typed: "”", name: "full-width quotes (“ ”)", meant: `"`},
	{typed: "‘", name: "full-width quotes (‘ ’)", meant: "'"},
	{typed: "’", name: "full-width quotes (‘ ’)", meant: "'"},
	{typed: "－", name: "a full-width dash (－)", meant: "-"},
	{typed: "【", name: "a full-width bracket (【)", meant: "["},
	{typed: "】", name: "a full-width bracket (】)", meant: "]"},
	{typed: "｛", name: "a full-width brace (｛)", meant: "{"},
	{typed: "｝", name: "a full-width brace (｝)", meant: "}"},
}

// fullWidthProblem describes the first lookalike in a text, or returns "" if it has none. It does not quote the text.
func fullWidthProblem(text string) string {
	for _, l := range lookalikes {
		if !strings.Contains(text, l.typed) {
			continue
		}
		if strings.TrimSpace(l.meant) == "" {
			return fmt.Sprintf("has %s, which YAML takes for text; type ordinary spaces in its place", l.name)
		}
		return fmt.Sprintf("has %s, which YAML takes for text; type %q in its place", l.name, l.meant)
	}
	return ""
}

// syntaxPart matches the start of a line as far as it is YAML's own: the indentation, the key and its colon, and a value
// in brackets or full-width quotes.
var syntaxPart = regexp.MustCompile(`^[\s\pZ\-－]*(?:[^#:：{\[]*(?:：\pZ*|:\pZ+|:$))?(?:[{\[｛【“‘].*)?`)

// maxSuspects bounds how often fullWidthCause parses a text again.
const maxSuspects = 8

// fullWidthCause finds the line whose lookalike causes a syntax error: without lookalikes the text parses further, and with
// that line's alone it does not. The problem is empty if the error has another cause.
func fullWidthCause(text string) (line int, problem string) {
	typed := strings.Split(text, "\n")
	meant := slices.Clone(typed)
	var suspects []int
	for i := range typed {
		syntax := syntaxPart.FindString(typed[i])
		rest := typed[i][len(syntax):]
		for _, l := range lookalikes {
			syntax = strings.ReplaceAll(syntax, l.typed, l.meant)
		}
		meant[i] = syntax + rest
		if meant[i] != typed[i] {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) == 0 {
		return 0, ""
	}
	failsAt, parsesTo := parsedLines(typed), parsedLines(meant)
	if parsesTo <= failsAt {
		return 0, ""
	}
	distance := func(i int) int { return max(i+1-failsAt, failsAt-i-1) }
	slices.SortStableFunc(suspects, func(a, b int) int { return distance(a) - distance(b) })
	cause := suspects[0]
	for _, i := range suspects[:min(len(suspects), maxSuspects)] {
		withOne := slices.Clone(meant)
		withOne[i] = typed[i]
		if parsedLines(withOne) < parsesTo {
			cause = i
			break
		}
	}
	return cause + 1, fullWidthProblem(syntaxPart.FindString(typed[cause]))
}

// parsedLines returns the line of the first syntax error, or a number past any such line.
func parsedLines(lines []string) int {
	var doc yaml.Node
	if err := yaml.Unmarshal([]byte(strings.Join(lines, "\n")), &doc); err != nil {
		line, _ := splitSyntaxError(err)
		return line
	}
	return len(lines) + 2
}

var (
	inFullWidthQuotes = regexp.MustCompile(`^[“”‘’].*[“”‘’]$`)
	inParentheses     = regexp.MustCompile(`[（(].*[）)]`)
	spacedAtAnEnd     = regexp.MustCompile(`^[\x{3000}\x{a0}]|[\x{3000}\x{a0}]$`)
	fullWidthPair     = regexp.MustCompile(`(?:^|，\s*)(\w+)：`)
)

// mistypedPart returns the part of a value without quotes that shows it to parse as something else than was meant, or "".
// In a list of names, that includes a comma. Quotes make the value mean what it says.
func mistypedPart(value string, inList bool) string {
	switch {
	case inFullWidthQuotes.MatchString(value):
		return string([]rune(value)[0])
	case inList && strings.Contains(inParentheses.ReplaceAllString(value, ""), "，"):
		return "，"
	}
	return spacedAtAnEnd.FindString(value)
}

// refuseMistyped reports a key or a value for which mistypedPart finds something. A description may be any text.
func (d *decoder) refuseMistyped(n *yaml.Node, path string) bool {
	if n.Style != 0 || strings.HasSuffix(path, ".description") {
		return false
	}
	part := mistypedPart(n.Value, strings.HasSuffix(path, "]"))
	if part == "" {
		return false
	}
	d.fail(n, path, `%s, or put the text in "quotes" if it is right`, fullWidthProblem(part))
	return true
}

// refuseHiddenKey reports a value without quotes that holds one of some keys and a full-width colon, as in {table: a，key：id}.
func (d *decoder) refuseHiddenKey(n *yaml.Node, path string, keys []string) bool {
	for _, pair := range fullWidthPair.FindAllStringSubmatch(n.Value, -1) {
		if n.Style == 0 && slices.Contains(keys, pair[1]) {
			d.fail(n, path, "%s", fullWidthProblem(pair[0]))
			return true
		}
	}
	return false
}

// failOrLookalike reports the lookalike in a node that is wrong, as its likely cause, or else the given problem.
func (d *decoder) failOrLookalike(n *yaml.Node, path, format string, args ...any) {
	if problem := fullWidthProblem(n.Value); problem != "" {
		d.fail(n, path, "%s", problem)
		return
	}
	d.fail(n, path, format, args...)
}
