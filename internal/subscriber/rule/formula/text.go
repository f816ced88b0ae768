package formula

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidings/tidings/client/wire"
)

// textFunctions and lengths count characters, never bytes.
var textFunctions = map[string]function{
	"upper": unaryText(wire.Text, strings.ToUpper),
	"lower": unaryText(wire.Text, strings.ToLower),

	"trim":       trimming(strings.Trim),
	"trimLeft":   trimming(strings.TrimLeft),
	"trimRight":  trimming(strings.TrimRight),
	"trimPrefix": binaryText(strings.TrimPrefix),
	"trimSuffix": binaryText(strings.TrimSuffix),

	"left":  counted(func(s string, n int) string { return s[:offset(s, n)] }),
	"right": counted(func(s string, n int) string { return s[offset(s, utf8.RuneCountInString(s)-n):] }),
	"substr": {
		params: kinds{wire.Text, wire.Decimal, wire.Decimal}, defaults: []string{"2147483647"}, returns: wire.Text,
		run: func(a []string) (string, error) {
			from, errF := parseCount(a[1])
			length, errL := parseCount(a[2])
			if err := cmp.Or(errF, errL); err != nil || from < 1 || length < 0 {
				return "", cmp.Or(err, errors.New("substr counts from 1, and takes no negative length"))
			}
			rest := a[0][offset(a[0], from-1):]
			return rest[:offset(rest, length)], nil
		},
	},
	"position": {params: kinds{wire.Text, wire.Text}, returns: wire.Int, run: func(a []string) (string, error) {
		if before, _, found := strings.Cut(a[0], a[1]); found {
			return strconv.Itoa(utf8.RuneCountInString(before) + 1), nil
		}
		return "0", nil
	}},
	"padLeft":  padding(func(s, pad string) string { return pad + s }),
	"padRight": padding(func(s, pad string) string { return s + pad }),

	"replace": {params: kinds{wire.Text, wire.Text, wire.Text}, returns: wire.Text, run: func(a []string) (string, error) {
		if err := checkSize(len(a[0]) + strings.Count(a[0], a[1])*len(a[2])); err != nil || a[1] == "" {
			return a[0], err
		}
		return strings.ReplaceAll(a[0], a[1], a[2]), nil
	}},
	"regexReplace": {
		params: kinds{wire.Text, literal, wire.Text}, returns: wire.Text,
		prepare: withPattern(func(p *regexp.Regexp, a []string) (string, error) {
			if (len(a[0])+1)*(len(a[2])+1) > maxWork/2 { // otherwise it fits whatever matches
				matches := 0
				p.ReplaceAllStringFunc(a[0], func(string) string { matches++; return "" })
				if err := checkSize(len(a[0])*(1+strings.Count(a[2], "$")) + matches*len(a[2])); err != nil {
					return "", err
				}
			}
			template, err := groupTemplate(a[2], p.NumSubexp())
			return p.ReplaceAllString(a[0], template), err
		}),
	},

	"hex":        unaryText(content, func(s string) string { return hex.EncodeToString([]byte(s)) }),
	"toBase64":   unaryText(content, encodeBytes),
	"fromHex":    decoding("hexadecimal", hex.DecodeString),
	"fromBase64": decoding("base64", base64.StdEncoding.DecodeString),
}

var textForms = map[string]form{
	"concat":    {1, maxArguments, concat},
	"regexFind": {minArgs: 2, maxArgs: 2, compile: regexFind},
}

func unaryText(takes wire.Kind, apply func(string) string) function {
	return function{params: kinds{takes}, returns: wire.Text, run: func(a []string) (string, error) { return apply(a[0]), nil }}
}

func binaryText(apply func(a, b string) string) function {
	return function{params: kinds{wire.Text, wire.Text}, returns: wire.Text,
		run: func(a []string) (string, error) { return apply(a[0], a[1]), nil }}
}

func trimming(trim func(s, characters string) string) function {
	f := binaryText(trim)
	f.defaults = []string{" \t\r\n\u00a0\u3000"}
	return f
}

func counted(apply func(s string, n int) string) function {
	return function{params: kinds{wire.Text, wire.Decimal}, returns: wire.Text, run: func(a []string) (string, error) {
		n, err := parseCount(a[1])
		if err != nil || n < 0 {
			return "", cmp.Or(err, errors.New("a length is negative"))
		}
		return apply(a[0], n), nil
	}}
}

// offset returns the byte offset that follows the first n characters.
func offset(s string, n int) int {
	for i := range s {
		n--
		if n < 0 {
			return i
		}
	}
	return len(s)
}

// padding makes padLeft and padRight. Unlike SQL's LPAD and RPAD, they never truncate.
func padding(join func(s, pad string) string) function {
	return function{
		params: kinds{wire.Text, wire.Decimal, wire.Text}, defaults: []string{" "}, returns: wire.Text,
		run: func(a []string) (string, error) {
			width, err := parseCount(a[1])
			if utf8.RuneCountInString(a[2]) != 1 {
				err = errors.New("the padding must be one character")
			}
			if err := cmp.Or(err, checkSize(width*len(a[2]))); err != nil {
				return "", err
			}
			return join(a[0], strings.Repeat(a[2], max(0, width-utf8.RuneCountInString(a[0])))), nil
		},
	}
}

func decoding(name string, decode func(string) ([]byte, error)) function {
	return function{params: kinds{wire.Text}, returns: wire.Bytes, run: func(a []string) (string, error) {
		raw, err := decode(a[0])
		if err != nil {
			return "", errors.New("the text is not " + name + orNull)
		}
		return encodeBytes(string(raw)), nil
	}}
}

func withPattern(run func(*regexp.Regexp, []string) (string, error)) func([]string) (body, error) {
	return func(literals []string) (body, error) {
		p, err := regexp.Compile(literals[0])
		if err != nil {
			return nil, fmt.Errorf("needs a pattern in RE2 syntax, best written in `backticks`: %w", err)
		}
		return func(a []string) (string, error) { return run(p, a) }, nil
	}
}

var dollar = regexp.MustCompile(`\$[$0-9]?`)

// groupTemplate rewrites $1 as ${1}, because package regexp would read "$1年" as a group named "1年".
func groupTemplate(replacement string, groups int) (template string, err error) {
	template = dollar.ReplaceAllStringFunc(replacement, func(reference string) string {
		if reference == "$" || reference == "$$" {
			return "$$"
		}
		if int(reference[1]-'0') > groups {
			err = errors.New("the replacement names a group that the pattern lacks; add brackets there, or write a dollar sign as $$")
		}
		return "${" + reference[1:] + "}"
	})
	return template, err
}

// regexFind gives the first group, or else the whole match, and NULL when nothing matches.
func regexFind(arguments []term) (term, error) {
	// A function cannot return NULL, so a match is prefixed with "=" to tell an empty match from none.
	prefixed, err := function{
		params: kinds{wire.Text, literal}, returns: wire.Text,
		prepare: withPattern(func(p *regexp.Regexp, a []string) (string, error) {
			if groups := p.FindStringSubmatch(a[0]); groups != nil {
				return "=" + groups[min(1, len(groups)-1)], nil
			}
			return "", nil
		}),
	}.apply(arguments)
	return prefixed.then(prefixed.valueType, func(_ *Input, text string) (wire.Value, error) {
		match, found := strings.CutPrefix(text, "=")
		return wire.Value{Text: match, Valid: found}, nil
	}), err
}

// concat joins values of any kind and skips NULL, as PostgreSQL's does.
func concat(terms []term) (term, error) {
	for i := range terms {
		var err error
		terms[i], err = cast(terms[i], wire.Text)
		if err != nil {
			return term{}, err
		}
	}
	return term{valueType: valueType{kind: wire.Text}, run: func(in *Input) (wire.Value, error) {
		var joined strings.Builder
		for i := range terms {
			v, err := terms[i].run(in)
			if err := cmp.Or(err, in.spend(len(v.Text))); err != nil {
				return null, err
			}
			joined.WriteString(v.Text)
		}
		return valid(joined.String()), nil
	}}, nil
}
