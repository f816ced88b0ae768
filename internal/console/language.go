package console

import (
	_ "embed"
	"fmt"
	"html/template"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// chineseText has one phrase a line: the English, a tab, and the Chinese.
//
//go:embed zh.tsv
var chineseText string

// phrase is English text that has a translation in zh.tsv. Its only formatting verb is %s.
type phrase string

// language is one of the console's languages, with the pages in it.
type language struct {
	tag     string
	phrases map[phrase]string // empty for English
	pages   func() map[string]*template.Template
}

var english, chinese = newLanguage("en", ""), newLanguage("zh-CN", chineseText)

func newLanguage(tag, text string) *language {
	l := &language{tag: tag, phrases: map[phrase]string{}}
	for line := range strings.Lines(text) {
		from, to, _ := strings.Cut(strings.TrimRight(line, "\r\n"), "\t")
		l.phrases[phrase(from)] = to
	}
	l.pages = sync.OnceValue(l.parsePages)
	return l
}

const languageCookie = "tidings_language"

// languageOf returns the language that the user chose, or else the browser's first.
func languageOf(r *http.Request) *language {
	wanted := r.Header.Get("Accept-Language")
	if c, err := r.Cookie(languageCookie); err == nil {
		wanted = c.Value
	}
	if strings.HasPrefix(wanted, "zh") {
		return chinese
	}
	return english
}

func (req *request) chooseLanguage() error {
	req.setLanguage(req.field("to"))
	return req.redirect(req.field("next"), "")
}

func (req *request) setLanguage(tag string) { req.setCookie(languageCookie, tag, 365*24*time.Hour) }

// say translates a phrase and fills in its arguments.
func (l *language) say(p phrase, args ...string) string {
	text, translated := l.phrases[p]
	if !translated {
		text = string(p)
	}
	if len(args) == 0 {
		return text
	}
	values := make([]any, len(args))
	for i, arg := range args {
		values[i] = arg
	}
	return fmt.Sprintf(text, values...)
}

// formatDuration rounds a duration to the unit that a person would use.
func (l *language) formatDuration(d time.Duration) string {
	rounded := func(unit time.Duration) string { return decimal(float64(d) / float64(unit)) }
	switch {
	case d <= 0:
		return l.say("%s s", "0")
	case d < time.Second:
		return l.say("%s ms", rounded(time.Millisecond))
	case d < 2*time.Minute:
		return l.say("%s s", rounded(time.Second))
	case d < 2*time.Hour:
		return l.say("%s min", rounded(time.Minute))
	case d < 48*time.Hour:
		return l.say("%s h", rounded(time.Hour))
	}
	return l.say("%s days", rounded(24*time.Hour))
}

func (l *language) seconds(s float64) string {
	return l.formatDuration(time.Duration(s * float64(time.Second)))
}

// decimal keeps one decimal place below ten, and none from there on.
func decimal(x float64) string {
	if x < 10 {
		return strconv.FormatFloat(math.Round(x*10)/10, 'f', -1, 64)
	}
	return formatCount(int64(math.Round(x)))
}

// formatCount writes a count with commas between its thousands.
func formatCount[N int | int64](n N) string {
	text := strconv.FormatInt(int64(n), 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
