package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// count writes a number with its noun, such as "1 row" or "2 rows".
func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func formatSize(bytes int64) string {
	if bytes < 10<<30 {
		return fmt.Sprintf("%d MB", bytes>>20+1)
	}
	return fmt.Sprintf("%d GB", bytes>>30)
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format("2006-01-02 15:04:05.000")
}

// printable quotes text that has control characters, so that a record's text cannot act on the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}

// printableLines is printable for text that keeps its line breaks.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}
