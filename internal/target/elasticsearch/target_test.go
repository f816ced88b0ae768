package elasticsearch_test

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/elasticsearch"
	"github.com/tidings/tidings/internal/target/targettest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// request asks the cluster directly. It returns "" for 404.
func request(t testing.TB, method, path, body string) string {
	r, err := http.NewRequestWithContext(t.Context(), method, strings.TrimPrefix(string(testenv.OpenSearch(t)), "opensearch+")+path,
		strings.NewReader(body))
	require.NoError(t, err)
	r.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	if response.StatusCode == http.StatusNotFound {
		return ""
	}
	require.Less(t, response.StatusCode, 300, "%s", text)
	return string(text)
}

// rig is a subscriber and an index of one name.
type rig struct {
	testing.TB
	name string
	to   *elasticsearch.Target
}

func newRig(t testing.TB) rig {
	r := rig{TB: t, name: "card_" + strings.ToLower(rand.Text()[:10])}.through(testenv.OpenSearch(t))
	require.NoError(t, r.to.Install(t.Context(), nil))
	return r
}

func (r rig) through(url config.URL) rig {
	var err error
	r.to, err = elasticsearch.New(url)
	require.NoError(r, err)
	r.Cleanup(r.to.Close)
	return r
}

func (r rig) source(id string) string {
	return request(r, "GET", "/"+r.name+"/_source/"+url.PathEscape(id), "")
}

// cards takes the id and the info of each row in turn.
func (r rig) cards(action target.Action, texts ...string) target.Write {
	w := target.Write{Table: target.Table{Name: r.name}, Action: action, KeyLen: 1,
		Columns: []wire.Column{{Name: "id", Kind: wire.Text}, {Name: "info", Kind: wire.JSON}}}
	for pair := range slices.Chunk(texts, 2) {
		w.Rows = append(w.Rows, []wire.Value{{Text: pair[0], Valid: true}, {Text: pair[1], Valid: pair[1] != ""}})
	}
	return w
}

func (r rig) begin() target.Tx {
	c, err := r.to.Checkpoint(r.Context(), r.name)
	require.NoError(r, err)
	tx, err := r.to.Begin(r.Context(), r.name, c.Step)
	require.NoError(r, err)
	return tx
}

func (r rig) write(writes ...target.Write) []target.Refusal {
	tx := r.begin()
	refusals, err := tx.Write(r.Context(), writes)
	require.NoError(r, err)
	require.NoError(r, tx.Commit(r.Context(), nil, nil))
	return refusals
}

func (r rig) compare(w target.Write) []target.Comparison {
	found, err := r.begin().Compare(r.Context(), w)
	require.NoError(r, err)
	return found
}

func TestConformance(t *testing.T) {
	t.Parallel()
	targettest.Run(t, targettest.Engine{
		New: func(url config.URL) (target.Target, error) { return elasticsearch.New(url) },
		// The JSON string comes first and makes its field text, which then takes no object.
		Keeps: func(_ wire.Kind, text string) bool {
			return !slices.Contains([]string{"NaN", "-Infinity", "0000-00-00", "2012-09-00", "infinity", "{}",
				`{"ref":8111222333444555667}`}, text)
		},
		Place: func(t *testing.T) targettest.Place {
			return targettest.Place{URL: testenv.OpenSearch(t), Row: func(table target.Table, key wire.Key) map[string]string {
				var id string
				for _, part := range key {
					id += ":" + strings.ReplaceAll(strings.ReplaceAll(part, "%", "%25"), ":", "%3A")
				}
				source := rig{TB: t, name: table.Name}.source(id[1:])
				if source == "" {
					return nil
				}
				var fields map[string]jsontext.Value
				require.NoError(t, json.Unmarshal([]byte(source), &fields))
				texts := map[string]string{}
				for name, field := range fields {
					text := string(field)
					switch kind := table.Columns[wire.Schema{Columns: table.Columns}.Index(name)].Kind; {
					case kind == wire.Array:
						text = strings.NewReplacer("[", "{", "]", "}", "null", "NULL", `"a"`, "a").Replace(text)
					case kind != wire.JSON && field.Kind() == '"':
						require.NoError(t, json.Unmarshal(field, &text))
					}
					texts[name] = text
				}
				return texts
			}}
		},
	})
}

func TestAPoisonDocumentHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	long := strings.Repeat("学", 171)
	refusals := r.write(r.cards(target.Upsert, "1", `{"home":{"zip":"610000"}}`, "2", `{"home":"dorm"}`, "3", "{}",
		long, "{}", "", "", "4", `{"a":1,"a":2}`))
	require.Len(t, refusals, 3)
	wanted := []target.Refusal{
		{Row: 1, Column: "info", Reason: "info.home"},
		{Row: 3, Column: "id", Reason: "513 bytes"},
		{Row: 5, Column: "info", Reason: "twice"},
	}
	for i, want := range wanted {
		assert.Contains(t, refusals[i].Reason, want.Reason)
		want.Reason = refusals[i].Reason
		assert.Equal(t, want, refusals[i])
	}
	assert.Equal(t, []string{`{"id":"1","info":{"home":{"zip":"610000"}}}`, "", `{"id":"3","info":{}}`},
		[]string{r.source("1"), r.source("2"), r.source("3")})

	assert.Empty(t, r.write(r.cards(target.Upsert, "2", "{}"), r.cards(target.Delete, long, "")))
	keys, _, err := r.to.Keys(t.Context(), target.Table{Name: r.name}, "", 10)
	require.NoError(t, err)
	assert.ElementsMatch(t, []wire.Key{{"1"}, {"2"}, {"3"}, {""}}, keys)
}

func TestObjectsAreReplacedAndDigitsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const theirs = `"own":{"amt":77777777777777777777.000000000003,"s":"\u00e9"}`
	request(t, "PUT", "/"+r.name, `{"mappings":{"properties":{"marks":{"type":"double"}}}}`)
	request(t, "PUT", "/"+r.name+"/_doc/1", "{\n"+strings.ReplaceAll(theirs, ",", ",\n")+`, "info": {"old": 1}}`)
	assert.Empty(t, r.write(r.cards(target.Update, "1", "{\"ref\": 8111222333444555667,\n \"x\": 1.10}")))
	assert.Equal(t, `{"id":"1","info":{"ref":8111222333444555667,"x":1.10},`+theirs+"}", r.source("1"))
	assert.Empty(t, r.compare(r.cards(target.Upsert, "1", `{"x": 1.10, "r\u0065f": 8111222333444555667}`))[0].Differs)
	assert.Equal(t, []string{"info"}, r.compare(r.cards(target.Upsert, "1", `{"x": 1.10, "ref": 8111222333444555668}`))[0].Differs)

	assert.Empty(t, r.write(r.cards(target.Upsert, "1", "")))
	assert.Equal(t, `{"id":"1",`+theirs+"}", r.source("1"))
	assert.Equal(t, []string{"info"}, r.compare(r.cards(target.Upsert, "1", "null"))[0].Differs)

	w := r.cards(target.Upsert, "2", "{{1.10,NULL},{3,4}}", "3", "{NaN}", "4", "{}")
	w.Columns[1] = wire.Column{Name: "marks", Kind: wire.Array, Element: wire.Decimal}
	assert.Len(t, r.write(w), 1)
	assert.Equal(t, []string{`{"id":"2","marks":[[1.10,null],[3,4]]}`, "", `{"id":"4","marks":[]}`},
		[]string{r.source("2"), r.source("3"), r.source("4")})
}

func TestKeysCoverEveryShardUnderWrites(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	table := target.Table{Name: r.name}
	keys, next, err := r.to.Keys(t.Context(), table, "", 7)
	require.NoError(t, err, "before the index exists")
	require.Empty(t, keys, next)

	request(t, "PUT", "/"+r.name, `{"settings":{"number_of_shards":3,"refresh_interval":-1}}`)
	w, want, got := r.cards(target.Upsert), map[string]bool{}, map[string]bool{}
	for i := range 60 {
		w.Rows, want[strconv.Itoa(i)] = append(w.Rows, r.cards(target.Upsert, strconv.Itoa(i), "").Rows...), true
	}
	for page := 0; page == 0 || next != ""; page++ {
		if page < 3 {
			r.write(w)
		}
		keys, next, err = r.to.Keys(t.Context(), table, next, 7)
		require.NoError(t, err)
		for _, key := range keys {
			got[key[0]] = true
		}
	}
	assert.Equal(t, want, got)
}

func TestTroubleWithAnIndexRefusesNoRow(t *testing.T) {
	t.Parallel()
	for problem, requests := range map[string][][3]string{
		"write block": {{"PUT", "", `{"settings":{"blocks.write":true}}`}},
		"is open":     {{"PUT", "", ""}, {"POST", "/_close", ""}},
		"no _source":  {{"PUT", "", `{"mappings":{"_source":{"enabled":false}}}`}, {"PUT", "/_doc/1?refresh=true", "{}"}},
	} {
		r := newRig(t)
		for _, step := range requests {
			request(t, step[0], "/"+r.name+step[1], step[2])
		}
		refusals, err := r.begin().Write(t.Context(), []target.Write{r.cards(target.Upsert, "1", `"a secret"`)})
		require.ErrorContains(t, err, problem)
		assert.NotContains(t, err.Error(), "a secret")
		assert.Empty(t, refusals)
	}
}

func TestAPlanIsAScript(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	create := []target.Table{{Name: r.name,
		Columns: []wire.Column{{Name: "id", Kind: wire.BigInt, Type: "bigint unsigned"}, {Name: "info", Kind: wire.Text}}}}
	requests, err := r.to.Plan(t.Context(), create)
	require.NoError(t, err)
	require.Len(t, requests, 1)
	path, body, _ := strings.Cut(strings.TrimPrefix(requests[0], "PUT "), "\n")
	request(t, "PUT", path, body)
	requests, err = r.to.Plan(t.Context(), create)
	require.NoError(t, err)
	assert.Empty(t, requests)
	assert.Empty(t, r.write(r.cards(target.Upsert, "18446744073709551615", `"2024-03-05"`, "1", `"no date"`)))

	for _, name := range []string{"Pupil", "a,b", "*", "_all", "..", "tidings-ledger"} {
		_, err := r.to.Describe(t.Context(), name)
		assert.ErrorContains(t, err, "give the rule", name)
	}
}

// BenchmarkTransaction reads 20,000 entries, and writes as many entries and rows of ten columns.
func BenchmarkTransaction(b *testing.B) {
	r := newRig(b)
	w := target.Write{Table: target.Table{Name: r.name}, KeyLen: 1, Rows: make([][]wire.Value, 20_000)}
	keys, entries := make([]string, len(w.Rows)), make([]target.LedgerEntry, len(w.Rows))
	for c := range 10 {
		w.Columns = append(w.Columns, wire.Column{Name: "column" + strconv.Itoa(c), Kind: []wire.Kind{wire.BigInt, wire.Text}[c%2]})
		for i := range w.Rows {
			keys[i] = strconv.Itoa(1_000_000 + i)
			w.Rows[i] = append(w.Rows[i], wire.Value{Text: keys[i], Valid: true})
			entries[i] = target.LedgerEntry{Namespace: "v", Key: keys[i], Value: make([]byte, 16)}
		}
	}
	for b.Loop() {
		tx := r.begin()
		_, err := tx.LedgerEntries(b.Context(), "v", keys)
		require.NoError(b, err)
		_, err = tx.Write(b.Context(), []target.Write{w})
		require.NoError(b, err)
		require.NoError(b, tx.Commit(b.Context(), entries, nil))
	}
	b.ReportMetric(float64(b.N*len(w.Rows))/b.Elapsed().Seconds(), "rows/s")
}
