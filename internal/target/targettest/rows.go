package targettest

import (
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

type texts = map[string]string

func actions(r *fixture) {
	seat := r.seat()
	r.write(r.change(target.Upsert, seat, "id who note", row("1", "a", "kept"), row("2", "b", "en"), row("3", "c", "")))
	r.write(
		r.change(target.Upsert, seat, "id who", row("1", "A"), row("4", "d")),
		r.change(target.Update, seat, "id note", row("2", null), row("5", "nobody")),
		r.change(target.Upsert, seat, "id", row("3"), row("6")))
	assert.Equal(r, texts{"id": "1", "who": "A", "note": "kept"}, r.Row(seat, wire.Key{"1"}))
	assert.Equal(r, texts{"id": "2", "who": "b"}, r.Row(seat, wire.Key{"2"}))
	assert.Equal(r, texts{"id": "3", "who": "c", "note": ""}, r.Row(seat, wire.Key{"3"}))
	assert.Equal(r, texts{"id": "4", "who": "d"}, r.Row(seat, wire.Key{"4"}))
	assert.Nil(r, r.Row(seat, wire.Key{"5"}), "an update inserts nothing")
	assert.Equal(r, texts{"id": "6"}, r.Row(seat, wire.Key{"6"}))

	r.write(r.change(target.Delete, seat, "id", row("1"), row("99")), r.change(target.Upsert, seat, "id who"))
	assert.Nil(r, r.Row(seat, wire.Key{"1"}))
	assert.NotNil(r, r.Row(seat, wire.Key{"2"}))
}

func orderWithinCall(r *fixture) {
	seat := r.seat()
	r.write(r.change(target.Upsert, seat, "id who note", row("1", "old", "old"), row("2", "old", "old")))
	calls := [][]target.Write{{
		r.change(target.Delete, seat, "id", row("1")),
		r.change(target.Upsert, seat, "id who", row("1", "back"), row("2", "doomed"), row("3", "first")),
		r.change(target.Delete, seat, "id", row("2")),
		r.change(target.Upsert, seat, "id who", row("3", "second")),
	}, {
		r.change(target.Update, seat, "id note", row("3", "next call")),
	}}
	tx := r.begin()
	for _, writes := range calls {
		refusals, err := tx.Write(r.Context(), writes)
		require.NoError(r, err)
		require.Empty(r, refusals)
	}
	r.commit(tx)
	assert.Equal(r, texts{"id": "1", "who": "back"}, r.Row(seat, wire.Key{"1"}))
	assert.Nil(r, r.Row(seat, wire.Key{"2"}))
	assert.Equal(r, texts{"id": "3", "who": "second", "note": "next call"}, r.Row(seat, wire.Key{"3"}))
}

func (r *fixture) keys(table target.Table, limit int) []wire.Key {
	r.Helper()
	described := r.describe(table)
	seen := map[string]bool{}
	var all []wire.Key
	for from := ""; ; {
		keys, next, err := r.target.Keys(r.Context(), described, from, limit)
		require.NoError(r, err)
		require.LessOrEqual(r, len(keys), limit)
		for _, key := range keys {
			if !seen[key.String()] {
				seen[key.String()] = true
				all = append(all, key)
			}
		}
		if next == "" {
			return all
		}
		from = next
	}
}

func keysThatLookAlike(r *fixture) {
	login := r.create(2, column("name", wire.Text), column("realm", wire.Text), column("n", wire.Int))
	keys := []wire.Key{{"wu", "x"}, {"WU", "x"}, {"wu ", "x"}, {"a:b", "c"}, {"a", "b:c"}, {"", ""}, {`'"\/?#%*`, "学🎒"}}
	w := r.change(target.Upsert, login, "name realm n")
	for i, key := range keys {
		w.Rows = append(w.Rows, row(key[0], key[1], strconv.Itoa(i)))
	}
	r.write(w)
	for i, found := range r.compare(w) {
		assert.Equal(r, strconv.Itoa(i), r.Row(login, keys[i])["n"])
		assert.Equal(r, keys[i], found.Key)
	}
	assert.ElementsMatch(r, keys, r.keys(login, 2))

	fee := r.create(1, column("id", wire.BigInt))
	r.write(r.change(target.Upsert, fee, "id", row("9007199254740992"), row("9007199254740993")))
	r.write(r.change(target.Delete, fee, "id", row("9007199254740992")))
	assert.Equal(r, []wire.Key{{"9007199254740993"}}, r.keys(fee, 10))

	badge := r.create(1, column("id", wire.Bytes))
	r.write(r.change(target.Upsert, badge, "id", row("/wA="), row("/w=="), row("/wAA")))
	r.write(r.change(target.Delete, badge, "id", row("/w==")))
	assert.ElementsMatch(r, []wire.Key{{"/wA="}, {"/wAA"}}, r.keys(badge, 1))
}

// samples are values of each kind, in the columns of one table.
var samples = []struct {
	kind  wire.Kind
	texts []string
}{
	{wire.Bool, []string{"true", "false"}},
	{wire.Int, []string{"0", "-2147483648", "2147483647"}},
	{wire.BigInt, []string{"9007199254740993", "-9223372036854775808"}},
	{wire.Decimal, []string{"1.10", "77777777777777777777.000000000003", "NaN"}},
	{wire.Float, []string{"2.5", "0.1", "-1234.5678901234567", "NaN", "-Infinity"}},
	{wire.Text, []string{
		"", "null", "007", " padded ", "𠮷🎒王喆", "'\"\\\n\t?$1", "ab\x00cd", strings.Repeat("学", 40_000), strings.Repeat("z", 3_000_000),
	}},
	{wire.Bytes, []string{"AP9cJwA=", ""}},
	{wire.UUID, []string{"0b7e9f3c-5d1a-4c68-9a00-00000000ff00"}},
	{wire.Date, []string{"2012-09-01", "0000-00-00", "2012-09-00", "infinity"}},
	{wire.Time, []string{"08:00:00.000123"}},
	{wire.Timestamp, []string{"2024-03-05T08:00:00.000123", "1901-01-01T00:00:00"}},
	{wire.Instant, []string{"2024-03-05T00:00:00.000123Z", "2100-01-01T00:00:00Z"}},
	{wire.JSON, []string{"null", `"null"`, "{}", `{"ref":8111222333444555667}`}},
	{wire.Array, []string{`{a,"b c",NULL}`}},
	{wire.Other, []string{"1 year 2 mons"}},
}

// values writes each sample in a row of its own, and all rows in one call. Each arrives exactly or
// is refused, and holds up no other.
func values(r *fixture) {
	columns := []wire.Column{column("id", wire.Int)}
	names := "id"
	for _, s := range samples {
		c := column("a_"+string(s.kind), s.kind)
		if s.kind == wire.Array {
			c.Element = wire.Text
		}
		columns = append(columns, c)
		names += " " + c.Name
	}
	table := r.create(1, columns...)
	w := r.change(target.Upsert, table, names)
	var want []texts
	var unfit []int
	for i, s := range samples {
		for _, text := range s.texts {
			id := strconv.Itoa(len(w.Rows))
			values := make([]wire.Value, len(columns))
			values[0] = row(id)[0]
			values[i+1] = row(text)[0]
			if r.engine.Keeps == nil || r.engine.Keeps(s.kind, text) {
				want = append(want, texts{"id": id, columns[i+1].Name: text})
			} else {
				want = append(want, nil)
				unfit = append(unfit, len(w.Rows))
			}
			w.Rows = append(w.Rows, values)
		}
	}
	var refused []int
	for _, refusal := range r.try(w) {
		refused = append(refused, refusal.Row)
		assert.NotEmpty(r, refusal.Reason)
		assert.False(r, refusal.Conflict)
		assert.Nil(r, want[refusal.Row], "refused: %s", refusal.Reason)
	}
	assert.ElementsMatch(r, unfit, refused)
	for i, found := range r.compare(w) {
		got := r.Row(table, wire.Key{strconv.Itoa(i)})
		if got["a_decimal"] == "1.1" {
			got["a_decimal"] = "1.10" // the same number
		}
		assert.True(r, assert.ObjectsAreEqual(want[i], got), "want %.200q, got %.200q", want[i], got)
		assert.Equal(r, want[i] != nil, found.Key != nil, "row %d", i)
		assert.Empty(r, found.Differs, "row %d", i)
	}
}

func compare(r *fixture) {
	seat := r.seat()
	r.write(r.change(target.Upsert, seat, "id who note", row("1", "a", null), row("2", "b", ""), row("3", "c", "x"), row("4", "d", null)))
	found := r.compare(r.change(target.Upsert, seat, "id who note",
		row("9", "none", null), row("1", "a", null), row("2", "b", null), row("3", "C", "x "), row("4", "d", "")))
	assert.Nil(r, found[0].Key)
	for i, differs := range [][]string{nil, {"note"}, {"who", "note"}, {"note"}} {
		assert.Equal(r, wire.Key{strconv.Itoa(i + 1)}, found[i+1].Key)
		assert.ElementsMatch(r, differs, found[i+1].Differs)
	}
	assert.Empty(r, r.compare(r.change(target.Upsert, seat, "id who", row("3", "c")))[0].Differs, "a column that is not named")

	found = r.compare(r.change(target.Delete, seat, "id", row("1"), row("9")))
	assert.Equal(r, []wire.Key{{"1"}, nil}, []wire.Key{found[0].Key, found[1].Key})
	assert.Equal(r, texts{"id": "3", "who": "c", "note": "x"}, r.Row(seat, wire.Key{"3"}), "nothing changed")
	assert.Nil(r, r.Row(seat, wire.Key{"9"}))
}

func pagingKeys(r *fixture) {
	seat, other := r.seat(), r.seat()
	w := r.change(target.Upsert, seat, "id who")
	want := map[string]bool{}
	for i := range 3000 {
		w.Rows = append(w.Rows, row(strconv.Itoa(i), "someone"))
		want[strconv.Itoa(i)] = true
	}
	r.write(w, r.change(target.Upsert, other, "id", row("-1")))
	got := map[string]bool{}
	for _, key := range r.keys(seat, 1000) {
		got[key[0]] = true
	}
	assert.Equal(r, want, got)
	assert.Equal(r, "someone", r.Row(seat, wire.Key{"2999"})["who"])
}
