package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func size(bytes int64) string {
	if bytes < 10<<30 {
		return fmt.Sprintf("%d MB", bytes>>20+1)
	}
	return fmt.Sprintf("%d GB", bytes>>30)
}

func when(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format("2006-01-02 15:04:05.000")
}

// plain keeps a record's text from acting on the terminal.
func plain(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}
