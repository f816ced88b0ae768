package formula

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// piece is a directive of a strftime pattern, or the text between two. Go's layouts cannot quote
// text, so each directive is formatted on its own.
type piece struct {
	text   string
	layout string
	match  string
	needs  wire.Kind // Date, Time, or Instant for an offset
}

var directives = map[string]piece{
	"%Y":  {layout: "2006", match: `\d{4}`, needs: wire.Date},
	"%y":  {layout: "06", match: `\d\d`, needs: wire.Date},
	"%m":  {layout: "01", match: `\d\d`, needs: wire.Date},
	"%-m": {layout: "1", match: `\d\d?`, needs: wire.Date},
	"%b":  {layout: "Jan", match: `[A-Za-z]{3}`, needs: wire.Date},
	"%B":  {layout: "January", match: `[A-Za-z]+`, needs: wire.Date},
	"%d":  {layout: "02", match: `\d\d`, needs: wire.Date},
	"%-d": {layout: "2", match: `\d\d?`, needs: wire.Date},
	"%a":  {layout: "Mon", match: `[A-Za-z]{3}`, needs: wire.Date},
	"%A":  {layout: "Monday", match: `[A-Za-z]+`, needs: wire.Date},
	"%H":  {layout: "15", match: `\d\d?`, needs: wire.Time},
	"%I":  {layout: "03", match: `\d\d`, needs: wire.Time},
	"%p":  {layout: "PM", match: `[AP]M`, needs: wire.Time},
	"%M":  {layout: "04", match: `\d\d`, needs: wire.Time},
	"%S":  {layout: "05", match: `\d\d`, needs: wire.Time},
	"%f":  {layout: ".000000", match: `\d{1,9}`, needs: wire.Time},
	"%z":  {layout: "-0700", match: `[+-]\d\d:?\d\d`, needs: wire.Instant},
}

var directivePattern = regexp.MustCompile(`(?s)%-?.?|[^%]+`)

func parsePattern(pattern string) ([]piece, error) {
	var pieces []piece
	for _, text := range directivePattern.FindAllString(pattern, -1) {
		p, known := directives[text]
		switch {
		case text == "%%":
			p.text = "%"
		case text[0] != '%':
			p.text = text
		case !known:
			return nil, fmt.Errorf("does not know %s; a pattern takes %%Y %%y %%m %%-m %%b %%B %%d %%-d %%a %%A %%H %%I %%p %%M "+
				"%%S %%f %%z and %%%%", text)
		}
		pieces = append(pieces, p)
	}
	if !slices.ContainsFunc(pieces, func(p piece) bool { return p.layout != "" }) {
		return nil, errors.New(`needs a pattern such as "%Y-%m-%d %H:%M:%S"`)
	}
	return pieces, nil
}

func format(arguments []term) (term, error) {
	kind := arguments[0].kind
	if layouts[kind] == "" {
		kind = wire.Timestamp
	}
	return function{params: kinds{kind, literal}, returns: wire.Text, prepare: func(literals []string) (body, error) {
		pieces, err := parsePattern(literals[0])
		if slices.ContainsFunc(pieces, func(p piece) bool {
			return p.needs == wire.Instant && kind != wire.Instant || p.needs == wire.Date && kind == wire.Time
		}) {
			err = fmt.Errorf("has a pattern that asks for more than a %s holds; drop those directives", kind)
		}
		return func(a []string) (string, error) {
			t, err := parseTime(kind, a[0])
			var text []byte
			for _, p := range pieces {
				text = append(append(text, p.text...), strings.TrimPrefix(t.Format(p.layout), ".")...)
			}
			return string(text), err
		}, err
	}}.apply(arguments)
}

// patternReader parses times by a strftime pattern. A regular expression splits the text into fields, and package time validates them.
func patternReader(kind wire.Kind) func([]string) (body, error) {
	return func(literals []string) (body, error) {
		pieces, err := parsePattern(literals[0])
		if err != nil {
			return nil, err
		}
		var fields []string
		expression := "^"
		for _, p := range pieces {
			expression += regexp.QuoteMeta(p.text)
			if p.layout != "" {
				expression += "(" + p.match + ")"
				fields = append(fields, strings.Replace(p.layout, ".000000", ".999999999", 1))
			}
		}
		switch {
		case slices.Contains(fields, "-0700") != (kind == wire.Instant):
			return nil, errors.New("cannot read that pattern: an instant needs %z and no other kind takes it; " +
				"for local times use fromZone(timestamp(...), zone)")
		case kind != wire.Time && !slices.Contains(fields, "2006") && !slices.Contains(fields, "06"):
			return nil, errors.New("needs a year in its pattern; add %Y")
		}
		cutter, err := regexp.Compile(expression + "$")
		layout, fraction, zone := strings.Join(fields, "|"), slices.Index(fields, ".999999999"), slices.Index(fields, "-0700")
		mismatch := fmt.Errorf("the text is not a valid %s of the form %s%s", kind, literals[0], orNull)
		return func(a []string) (string, error) {
			groups := cutter.FindStringSubmatch(a[0])
			if groups == nil {
				return "", mismatch
			}
			groups = groups[1:]
			if fraction >= 0 {
				groups[fraction] = "." + groups[fraction]
			}
			if zone >= 0 {
				groups[zone] = strings.Replace(groups[zone], ":", "", 1)
			}
			t, err := time.Parse(layout, strings.Join(groups, "|"))
			if err != nil {
				return "", mismatch
			}
			return formatTime(kind, t)
		}, err
	}
}
