package formula_test

import (
	"cmp"
	"flag"
	"math/big"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", cmp.Or(os.Getenv("RAPID_SEED"), "1"))
	m.Run()
}

var scope, record = func() (s formula.Scope, record []wire.Value) {
	for _, c := range []struct {
		name          string
		kind, element wire.Kind
		text          string
	}{
		{"n", wire.Int, "", "8"}, {"s", wire.Text, "", "林一𠮷"}, {"none", wire.Int, "", "NULL"}, {"maybe", wire.Bool, "", "NULL"},
		{"nan", wire.Float, "", "NaN"}, {"tiny", wire.Float, "", "1e-7"}, {"inf", wire.Decimal, "", "Infinity"},
		{"zero", wire.Date, "", "0000-00-00"}, {"never", wire.Date, "", "infinity"},
		{"at", wire.Instant, "", "2024-03-05T00:00:00.000123Z"},
		{"img", wire.Bytes, "", "AP9cJwA="}, {"doc", wire.JSON, "", `{"ref": 8111222333444555667, "z": null, "a": [{"k": "x\"y"}, 2]}`},
		{"flags", wire.Array, wire.Bool, "{{t,f},{NULL,t}}"}, {"times", wire.Array, wire.Instant, `[0:0]={"2024-03-05 00:00:00+00"}`},
		{"blobs", wire.Array, wire.Bytes, `{"\\x00ff"}`}, {"tags", wire.Array, wire.Text, `{"NULL",NULL,"","a\"\\b"}`},
		{"date", wire.Text, "", "d"}, {"in", wire.Text, "", "i"}, {"a-b", wire.Text, "", "ab"}, {"姓名", wire.Text, "", "林"},
	} {
		s.Columns = append(s.Columns, wire.Column{Name: c.name, Kind: c.kind, Element: c.element})
		record = append(record, wire.Value{Text: strings.TrimPrefix(c.text, "NULL"), Valid: c.text != "NULL"})
	}
	return s, record
}()

func evaluate(t require.TestingT, source string, into wire.Kind) (string, error) {
	f, err := formula.Compile(source, scope, into)
	require.NoError(t, err, source)
	v, err := f.Value(&formula.Input{Values: record})
	if !v.Valid {
		return "NULL", err
	}
	return v.Text, err
}

func TestValues(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		`in`: "i", `a-b`: "ab", `upper(date) + 姓名 + column("in")`: "D林i", `TRUE`: "true", `s | left(1)`: "林",

		`99999999999999999999 + 1`: "100000000000000000000", `77777777777777777777.000000000003 * 2`: "155555555555555555554.000000000006",
		`len("林") + 1_000.50 + 0x10`: "1017.50", `tiny * 2`: "0.0000002", `tiny ?? 0`: "0.0000001", `-n % 3`: "-2", `2 ** -2`: "0.25",
		`1 / 30000000000000000000000 * 30000000000000000000000 > 0.999999999999999999`: "true",
		`round(-0.4)`: "0", `round(1250, -2)`: "1300", `int(18446744073709551615)`: "18446744073709551615", `{8.0: "a"}[n]`: "a",
		`nan > 1e300`: "true", `inf == inf`: "true", `nan ?? 0`: "NaN", `try(decimal(nan)) ?? try(decimal(inf))`: "NULL",

		`maybe and false`: "false", `maybe and true`: "NULL", `maybe or true`: "true", `false or maybe`: "NULL", `not maybe`: "NULL",
		`n not in [1, none]`: "NULL", `n in [none, 8]`: "true", `none in [1]`: "NULL", `none in []`: "false", `none == none`: "NULL",
		`n != nil`: "true", `n == 8 or 1 / (n - 8) > 0`: "true", `n > 0 ? n : null`: "8",

		`substr(s, 2)`: "一𠮷", `substr(s, 9)`: "", `right(s, 9)`: "林一𠮷", `mask(s, 1)`: "林**", `regexFind(s, "x")`: "NULL",
		`replace(s + "\x00", "\x00", "")`: "林一𠮷", `hex(img)`: "00ff5c2700", `img > b"\x00"`: "true",
		`regexReplace("2024-3", "(.+)-(.+)", "$1年$2月 $$1 US$x")`: "2024年3月 $1 US$x", `{07: "a", 7: "b"}["07"]`: "a",
		`"http://2024-12-25" /* why */`:                      "http://2024-12-25",
		`tags | filter(# != null) | map(len(#)) | join("+")`: "4+0+4",
		// Test case 1 of RFC 4231.
		`hmac("Hi There", "` + strings.Repeat(`\x0b`, 20) + `")`: "b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7",

		`try(date(zero))`: "NULL", `nullIf(zero, "2000-01-01")`: "0000-00-00", `never > "9999-01-01"`: "true",
		`at > "2024-03-05 08:00:00+08"`: "true", `format(at, "%S.%f %z Jan 100%%")`: "00.000123 +0000 Jan 100%",
		`instant("20240305 8:00:01.5 +08:00", "%Y%m%d %H:%M:%S.%f %z")`: "2024-03-05T00:00:01.5Z",
		`fromZone("2024-11-03 01:30", "America/New_York")`:              "2024-11-03T06:30:00Z",
		`fromZone("2024-03-10 01:30", "America/New_York")`:              "2024-03-10T06:30:00Z",
		`inZone(at, "-03:30")`:                                          "2024-03-04T20:30:00.000123", `unix(fromUnix(-1.25))`: "-1.25",

		`doc.ref + 1`: "8111222333444555668", `doc.z`: "NULL", `doc?.a[0].k`: `x"y`, `json(doc.a[0].k)`: `"x\"y"`, `doc.a[5]`: "NULL",
		`doc.ref.x`: "NULL", `doc.z ?? "none"`: "none", `json("{\"b\": 1, \"a\": 2}") == {a: 2, b: 1}`: "true",
		`json(flags)`: "[true,false,null,true]", `times[0]`: "2024-03-05T00:00:00Z", `hex(blobs[0])`: "00ff",
		`json(tags)`: `["NULL",null,"","a\"\\b"]`, `"x" in tags`: "NULL", `[n, s, nan]`: `[8,"林一𠮷","NaN"]`,
		`map([1, 2], let x = #; join(map([10, 20], # + x), "+"))`: `["11+21","12+22"]`, `2 in [1, 2.0] and 2.0 in map([1], # + 1)`: "true",
	} {
		got, err := evaluate(t, source, "")
		assert.NoError(t, err, source)
		assert.Equal(t, want, got, source)
	}
}

func TestPaddingStaysOnlyInAPlainCopy(t *testing.T) {
	t.Parallel()
	padded := formula.Scope{Columns: []wire.Column{{Name: "code", Kind: wire.Text, Type: "character(4)"}}}
	for source, want := range map[string]string{`code`: "07  ", `string(code)`: "07", `column("code") + "/"`: "07/",
		`code == "07"`: "true", `{07: "a"}[code]`: "a"} {
		f, err := formula.Compile(source, padded, "")
		require.NoError(t, err)
		got, err := f.Value(&formula.Input{Values: []wire.Value{{Text: "07  ", Valid: true}}})
		require.NoError(t, err)
		assert.Equal(t, want, got.Text, source)
	}
}

func TestTheTargetColumnDecidesTheFormOfJSONAndLists(t *testing.T) {
	t.Parallel()
	for source, c := range map[string]struct {
		into wire.Kind
		want string
	}{
		`doc.a[0].k`:          {wire.JSON, `"x\"y"`},
		`filter(tags, true)`:  {wire.Array, `{"NULL",NULL,"","a\"\\b"}`},
		`filter(blobs, true)`: {wire.Array, `{"\\x00ff"}`},
		`[at]`:                {wire.Array, `{"2024-03-05 00:00:00.000123+00"}`},
		`flags`:               {wire.Array, "{{t,f},{NULL,t}}"},
	} {
		got, err := evaluate(t, source, c.into)
		assert.NoError(t, err, source)
		assert.Equal(t, c.want, got, source)
	}
}

func TestNothingIsMadeToFit(t *testing.T) {
	t.Parallel()
	for source, reason := range map[string]string{
		`int(n / 3)`: "not whole", `int(n ** 30)`: "64 bits", `nan + 1`: "not a finite number", `bool(n)`: "neither true nor false",
		`string(img)`: "not UTF-8", `uuid(s)`: "not a UUID", `json(s)`: "not JSON", `year(zero)`: "not a valid",
		`substr(s, n - 8)`:                          "counts from 1",
		`regexReplace(s, "(.)", "$2")`:              "group",
		`date("2023022" + string(n + 1), "%Y%m%d")`: "not a valid date",
		`addDays(at, 3000000)`:                      "outside the years",
		`fromZone(timestamp("2024-03-10 02:0" + string(n)), "America/Denver")`: "skipped",

		`n ** 999999999`: "digits", `decimal("1e" + string(n * 999))`: "digits", `round(n, 999999999)`: "digits",
		`try(padLeft(s, 2000000000))`:                                        "MiB",
		`let x = padLeft(s, 100000); replace(x, " ", x)`:                     "MiB",
		`let x = padLeft(s, 100000); regexReplace(x, "", x)`:                 "MiB",
		`let x = padLeft(s, 100000); join(split(x, ""), x)`:                  "MiB",
		`let x = split(padLeft(s, 2000), ""); any(x, any(x, any(x, false)))`: "MiB",
	} {
		_, err := evaluate(t, source, "")
		assert.ErrorContains(t, err, reason, source)
	}
}

func TestMistakesAreFoundBeforeAnyRecord(t *testing.T) {
	t.Parallel()
	for source, remedy := range map[string]string{
		``: "is empty", `n = 1`: "equality as ==", `n > 1 AND n < 9`: "in lower case", `hub`: `'"hub"'`, `s + n`: "string()",
		`s == 7`: "mixes text with a number",
		`s || s`: "join texts with +", `not n > 1`: "brackets", `$env.HOME`: "no column", `getenv("HOME")`: "no function getenv",
		`s.Len()`: "no methods",
		`now()`:   `only under "deleted"`, `item`: `"each"`, `date(at)`: "inZone()", `inZone(at, "Local")`: "IANA",
		`inZone(at, s)`:      "text in quotes",
		`format(at, "yyyy")`: "needs a pattern", `format(never, "%z")`: "more than a date holds", `date(s, "%m")`: "add %Y",
		`instant(s, "%Y")`:     "%z",
		`never > "2024-02-30"`: "not a valid date", `s matches "("`: "RE2", `convert(n, "kg", "m")`: "one measure",
		`upper()`: "too few", `1 / 0`: "division by zero",
		`{a: 1, a: 2}[s]`: "twice", `doc.a + doc.b`: "cannot tell", `1e9999`: "digits", `hmac(s, "short")`: "at least 16",
		`hmac(s, "${HASH_KEY_NUMBER_1}")`: "variable",
		`n // 2`:                          "trunc(a / b)", `2024-12-25`: "in quotes", `07`: "leading zero", `028-8555`: "leading zero",
		`{1: "a", null: "b"}[n]`: "== null", `doc.a.0`: "syntax error",
		`none is null`: "== null", `at + 1`: "addDays()", `year(at)`: "inZone()", `s[1:2]`: "substr()",
		`n in 1..9`: "spell the list out", `tags | count()`: "no function count",
		strings.Repeat("(", 40) + "maybe" + strings.Repeat(" ?: true)", 40): "too large",
	} {
		_, err := formula.Compile(source, scope, "")
		assert.ErrorContains(t, err, remedy, source)
	}
}

func TestErrorsNeverShowAKey(t *testing.T) {
	t.Parallel()
	for _, source := range []string{
		`hmac(s, KEY)`, `hmac(s, 1KEY)`, `hmac(KEY, s)`, `hmac(s "KEY")`, `hmac(s, "KEY`, `hmac(s, "KEY", 1)`, `hmac(x, "KEY")`,
		`HMAC(s, KEY)`,
		`hmac(s, "KEY") + 1`, `hmac(s, "a"KEY"b")`, `hmac("KEY", "KEY")+`,
	} {
		_, err := formula.Compile(strings.ReplaceAll(source, "KEY", "c0ffeec0ffeec0ffee"), scope, "")
		require.Error(t, err, source)
		assert.NotContains(t, err.Error(), "c0ffee")
	}
}

func TestArithmeticAgreesWithFractions(t *testing.T) {
	t.Parallel()
	number := rapid.StringMatching(`-?[1-9][0-9]{0,25}(\.[0-9]{1,25})?`)
	exact := func(text string) *big.Rat {
		r, _ := new(big.Rat).SetString(text)
		return r
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		x, y := exact(a), exact(b)
		for source, want := range map[string]*big.Rat{
			a + " + " + b: new(big.Rat).Add(x, y), a + " - " + b: new(big.Rat).Sub(x, y), a + " * " + b: new(big.Rat).Mul(x, y),
			a + " * " + b + " / " + b: x, "min(" + a + ", " + b + ") + max(" + a + ", " + b + ") - " + a: y,
		} {
			got, err := evaluate(t, source, "")
			require.NoError(t, err)
			require.Zero(t, want.Cmp(exact(got)), "%s gave %s", source, got)
		}
	})
}

// TestAnyExpressionFailsOrFitsItsKind combines every function and operator with every kind of operand.
func TestAnyExpressionFailsOrFitsItsKind(t *testing.T) {
	t.Parallel()
	operands := []string{"null", "0", "-1.5", `""`, `"UTC"`, `"%Y"`, "[]", "[n, null]", "{k: at}", "doc.a", "doc.z", "doc.ref"}
	for _, c := range scope.Columns[:16] {
		operands = append(operands, c.Name)
	}
	var patterns []string
	for _, name := range formula.Functions() {
		patterns = append(patterns, name+"(A)", name+"(A, B)", name+"(A, B, B)", name+"(s, A, B)")
	}
	for operator := range strings.FieldsSeq("+ - * / % ** == < and ?? ?: in matches contains") {
		patterns = append(patterns, "(A) "+operator+" (B)")
	}
	forms := map[wire.Kind]string{wire.Bool: `^(true|false)$`, wire.Int: `^-?\d+$`, wire.BigInt: `^-?\d+$`,
		wire.Decimal: `^(-?\d+(\.\d+)?|NaN|Infinity)$`}
	for _, pattern := range append(patterns, "(A)[B]", "[A, B]", "-(A)", "n > 0 ? A : B", "map([A, B], #)") {
		for i := range len(operands) * len(operands) {
			source := strings.NewReplacer("(A", "("+operands[i/len(operands)], "[A", "["+operands[i/len(operands)], " A",
				" "+operands[i/len(operands)],
				"B)", operands[i%len(operands)]+")", "B]", operands[i%len(operands)]+"]",
				" B", " "+operands[i%len(operands)]).Replace(pattern)
			f, err := formula.Compile(source, scope, "")
			if err != nil {
				continue
			}
			v, err := f.Value(&formula.Input{Values: record})
			if err != nil || !v.Valid {
				continue
			}
			require.True(t, utf8.ValidString(v.Text) && f.Kind != "", source)
			require.Regexp(t, forms[f.Kind], v.Text, source)
		}
	}
}
