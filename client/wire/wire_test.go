package wire_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidings/tidings/client/wire"
)

// Pass -rapid.seed and -rapid.checks to search further.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "1000")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

var (
	awkward = rapid.OneOf(rapid.SampledFrom([]string{"", "_", "%5F", "a", "ab", "a/b", "+", "#",
		"\x00", `"`, `\`, `","`, "\uFFFE", "\uFFFD", "null"}),
		rapid.String())
	levels = rapid.SliceOfN(rapid.OneOf(awkward, rapid.Just("\xff")), 0, 3)
)

func trimmed(levels []string) []string {
	for len(levels) > 0 && levels[len(levels)-1] == "" {
		levels = levels[:len(levels)-1]
	}
	return levels
}

func TestAnyScopeIsALegalTopicAndReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		given := levels.Draw(t, "levels")
		scope := wire.NewScope(given...)
		require.True(t, utf8.ValidString(string(scope)))
		require.False(t, strings.ContainsFunc(string(scope), func(r rune) bool {
			return r == '+' || r == '#' || unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)
		}))
		parsed, err := wire.ParseScope(string(scope))
		require.NoError(t, err)
		require.Equal(t, scope, parsed)
		require.Len(t, scope.Prefixes(), len(trimmed(given))+1)
	})
}

func TestAScopeContainsExactlyThoseThatStartWithItsLevels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		common := levels.Draw(t, "common")
		a, b := trimmed(slices.Concat(common, levels.Draw(t, "a"))), trimmed(slices.Concat(common, levels.Draw(t, "b")))
		outer, inner := wire.NewScope(a...), wire.NewScope(b...)
		want := len(a) <= len(b) && slices.Equal(a, b[:len(a)])
		require.Equal(t, want, outer.Contains(inner))
		require.Equal(t, want, slices.Contains(inner.Prefixes(), outer))
	})
}

func TestAScopeAsAPersonWritesIt(t *testing.T) {
	for text, want := range map[string]wire.Scope{"/5101/07/": "5101/07", "a//b": "a/_/b", "a%2fb": "a%2Fb", "成都": "成都"} {
		scope, err := wire.ParseScope(text)
		require.NoError(t, err)
		require.Equal(t, want, scope)
	}
	for text, remedy := range map[string]string{"5101/#": "no wildcard", "+/07": "no wildcard", "100%": "%25"} {
		_, err := wire.ParseScope(text)
		require.ErrorContains(t, err, remedy)
	}
}

func TestAKeyReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := wire.Key(rapid.SliceOfN(awkward, 1, 4).Draw(t, "key"))
		require.NotContains(t, key.String(), "\x00", "a text column must take it")
		parsed, err := wire.ParseKey(key.String())
		require.NoError(t, err)
		require.Equal(t, key, parsed)
	})
}

func TestValuesReadBackExactlyInAnyOrderOfColumns(t *testing.T) {
	texts := map[wire.Kind]*rapid.Generator[string]{
		wire.Text: awkward, wire.JSON: rapid.SampledFrom([]string{"null", `"null"`, `{"a": 1e400, "a": 2}`}),
		wire.Bool: rapid.SampledFrom([]string{"true", "false"}), wire.BigInt: rapid.Just("9007199254740993"),
		wire.Int:   rapid.Map(rapid.Int32(), func(n int32) string { return fmt.Sprint(n) }),
		wire.Float: rapid.SampledFrom([]string{"NaN", "Infinity", "-Infinity", "-0", "1e+100", "5e-324"}),
	}
	kinds := rapid.SampledFrom([]wire.Kind{wire.Text, wire.JSON, wire.Bool, wire.BigInt, wire.Int, wire.Float})
	names := rapid.OneOf(awkward, rapid.SampledFrom([]string{`\\`, `\"`, "\n", `\n`}))
	rapid.Check(t, func(t *rapid.T) {
		var columns []wire.Column
		var row [][]byte
		want := map[string]wire.Value{}
		for _, name := range rapid.SliceOfNDistinct(names, 1, 5, rapid.ID).Draw(t, "names") {
			c := wire.Column{Name: name, Kind: kinds.Draw(t, "kind")}
			columns = append(columns, c)
			row = append(row, nil)
			if rapid.Bool().Draw(t, "valid") {
				want[name] = wire.Value{Text: texts[c.Kind].Draw(t, "text"), Valid: true}
				row[len(row)-1] = []byte(want[name].Text)
			}
		}
		data, err := wire.AppendData(nil, columns, row)
		require.NoError(t, err)
		require.True(t, jsontext.Value(data).IsValid(), "%s", data)

		later := wire.Schema{Columns: rapid.Permutation(append(columns, wire.Column{Name: "added later"})).Draw(t, "order")[1:]}
		values, err := later.Values(data)
		require.NoError(t, err)
		for i, c := range later.Columns {
			require.Equal(t, want[c.Name], values[i], "%q of %s", c.Name, data)
		}
	})
}

func TestBadDataIsAnErrorAndNeverAnotherValue(t *testing.T) {
	columns := []wire.Column{{Name: "name", Kind: wire.Text}}
	_, err := wire.AppendData(nil, columns, [][]byte{{0xff}})
	require.ErrorIs(t, err, wire.ErrNotUTF8)
	for _, data := range []string{"", "[]", "{", `{"name"`, `{"name":"a"`, `{"name":"a",}`, `{1:2}`} {
		_, err := wire.Schema{Columns: columns}.Values(jsontext.Value(data))
		require.Error(t, err, data)
	}
}

func TestAMessageThatBreaksTheProtocolIsRefusedUnquoted(t *testing.T) {
	const entry = `{"op":"update","key":["1"],"version":3,"data":{"name":"private"}}`
	const good = `{"v":1,"batch":3,"entity":"pupil","unknown":true,"entries":[` + entry + `]}`
	_, err := wire.ParseMessage([]byte(good))
	require.NoError(t, err)
	for _, change := range [][2]string{
		{`"v":1`, `"v":99`}, {`"pupil"`, `""`}, {entry, ""}, {entry, strings.Repeat(entry+",", wire.MaxEntries) + entry},
		{`"update"`, `"private"`}, {`["1"]`, `[]`}, {`"version":3`, `"version":4`}, {`"version":3`, `"version":"private"`},
		{`{"name":"private"}`, `"private"`}, {"private", strings.Repeat("private", wire.MaxMessageBytes/7)}, {"]}", ""},
	} {
		_, err := wire.ParseMessage([]byte(strings.Replace(good, change[0], change[1], 1)))
		require.Error(t, err, "%.40s", change)
		require.NotContains(t, err.Error(), "private")
	}
}

func TestACursorReadsBackWithTheLongestKey(t *testing.T) {
	for _, part := range []string{"k", `"`, "\x01"} {
		key := wire.Key{""}
		for len(wire.Key{key[0] + part}.String()) <= wire.MaxNameBytes {
			key[0] += part
		}
		cursor := wire.Cursor{Epoch: "e", Batch: 7, Part: 2, Load: &wire.Load{Since: -1, Key: key.String()}}
		parsed, err := wire.ParseCursor(cursor.String())
		require.NoError(t, err)
		require.Equal(t, cursor, parsed)
	}
	for _, text := range []string{"", "7", "!", wire.Cursor{Epoch: "e", Part: 1}.String(),
		wire.Cursor{Epoch: "e", Load: &wire.Load{Entity: -1}}.String()} {
		_, err := wire.ParseCursor(text)
		require.ErrorIs(t, err, wire.ErrBadRequest, text)
	}
}
