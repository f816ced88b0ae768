package enrol

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// Codes says how scope codes are validated. A spreadsheet takes them for
// numbers and strips 07 to 7, which nothing in the file can show.
type Codes struct {
	Digits    []int // each level's width, to which shorter codes are padded; 0 for any text
	AsWritten bool  // take the codes unchecked

	// Published returns the scopes that the hub has records in. It is asked when neither of the above is set.
	Published func() ([]wire.Scope, error)
}

// exactDigits is how many digits of a number a spreadsheet keeps. It turns the rest into zeros.
const exactDigits = 15

const textRemedy = "import the codes into the spreadsheet as text, not as numbers, and save it again"

var (
	digits = regexp.MustCompile(`^\d+$`)
	// What a spreadsheet makes of a number or a date: 5.1E+09, 7.0, 5,101, 5 101, 5101-07-10, 10-Jul, #### and #N/A.
	rewritten = regexp.MustCompile(`(?i)^(\d+([.,]\d+)?e[+-]\d+|\d+([.,'’ \x{A0}\x{202F}]\d+)+|\d{4}-\d\d-\d\d([ T].*)?|` +
		`\d{1,2}-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|\d+月\d+日|#.*)$`)
)

// validator turns a line's codes into a scope, or says why they cannot be trusted.
type validator struct {
	Codes
	published map[string][]wire.Scope // by their text without leading zeros; nil until asked for
	failure   error                   // of Published
}

func (v *validator) scope(levels []string) (wire.Scope, error) {
	if v.AsWritten {
		return wire.NewScope(levels...), nil
	}
	needsConfirming := len(v.Digits) == 0
	for i, code := range levels {
		switch {
		case rewritten.MatchString(code):
			return "", fmt.Errorf("the code %q looks rewritten by a spreadsheet; %s, or pass --as-written if it is right", code, textRemedy)
		case len(v.Digits) == 0:
		case i >= len(v.Digits):
			return "", fmt.Errorf("has %d levels, and --digits names %d; give a width for each", len(levels), len(v.Digits))
		case v.Digits[i] == 0:
		case !digits.MatchString(code):
			return "", fmt.Errorf("the code %q is not made of the digits 0 to 9; fix it, or give its level the width 0 in --digits", code)
		case len(code) > v.Digits[i]:
			return "", fmt.Errorf("the code %q has more than the %d digits of --digits; fix one of the two", code, v.Digits[i])
		default:
			// Only the hub can tell whether the last zeros of a long code are its own.
			needsConfirming = needsConfirming || len(code) > exactDigits && strings.Trim(code[exactDigits:], "0") == ""
			levels[i] = strings.Repeat("0", v.Digits[i]-len(code)) + code
		}
	}
	scope := wire.NewScope(levels...)
	if needsConfirming {
		return scope, v.confirm(scope)
	}
	return scope, nil
}

var errUnconfirmed = errors.New("cannot tell whether the codes have lost digits")

// confirm accepts a scope only if the hub has records in it, and in no scope that differs from it by more leading zeros.
func (v *validator) confirm(scope wire.Scope) error {
	if v.published == nil {
		var scopes []wire.Scope
		scopes, v.failure = v.Published()
		v.published = map[string][]wire.Scope{}
		for _, s := range scopes {
			v.published[withoutLeadingZeros(s)] = append(v.published[withoutLeadingZeros(s)], s)
		}
	}
	if v.failure != nil {
		return fmt.Errorf("%w, as the hub's scopes cannot be read (%w); state each level's width, as in --digits 4,2,3", errUnconfirmed,
			v.failure)
	}
	alike := v.published[withoutLeadingZeros(scope)]
	if i := slices.IndexFunc(alike, func(s wire.Scope) bool { return len(s) > len(scope) }); i >= 0 {
		return fmt.Errorf("%s looks like the hub's scope %s without its zeros; state each level's width, as in --digits 4,2,3, or %s",
			scope, alike[i], textRemedy)
	}
	if !slices.Contains(alike, scope) {
		return fmt.Errorf("the hub has no records in %s, so its codes may be wrong; "+
			"state each level's width, as in --digits 4,2,3, or pass --as-written", scope)
	}
	return nil
}

func withoutLeadingZeros(scope wire.Scope) string {
	levels := strings.Split(string(scope), "/")
	for i, level := range levels {
		levels[i] = strings.TrimLeft(level, "0")
	}
	return strings.Join(levels, "/")
}
