package webhook

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

func messageOf(t *testing.T, form config.Body, w target.Write) *message {
	messages, err := (&service{Webhook: config.Webhook{Body: form}}).messages("edu", []target.Write{w})
	require.NoError(t, err)
	return messages[0]
}

func TestColumnsKeepTheirValues(t *testing.T) {
	w := students(1, 1)
	for _, c := range []struct {
		name          string
		kind, element wire.Kind
		value         wire.Value
	}{
		{"a.big", wire.BigInt, "", text("9007199254740993")},
		{"a.b.none", wire.Text, "", wire.Value{}},
		{"a.b.nan", wire.Float, "", text("NaN")},
		{"doc", wire.JSON, "", text(`{"n": 1.10, "n": [true]}`)},
		{"grid", wire.Array, wire.Int, text("{{1,NULL},{3,4}}")},
		{"tags", wire.Array, wire.Text, text(`{"[",7}`)},
		{"quote", wire.Text, "", text(`", "x": "`)},
	} {
		w.Columns, w.Rows[0] = append(w.Columns, wire.Column{Name: c.name, Kind: c.kind, Element: c.element}), append(w.Rows[0], c.value)
	}
	const want = `{"a":{"b":{"nan":"NaN","none":null},"big":"9007199254740993"},"doc":{"n":1.10,"n":[true]},"grid":[[1,null],[3,4]],` +
		`"id":1,"name":"林一","quote":"\", \"x\": \"","tags":["[","7"]}`
	assert.Equal(t, want, string(messageOf(t, config.BodyColumns, w).body))

	w.Columns[1].Name = "a"
	m := messageOf(t, config.BodyColumns, w)
	assert.Nil(t, m.body)
	assert.Contains(t, m.refusal, "a is both a value and an object")
}

func TestIDsTellMessagesApart(t *testing.T) {
	id := func(change func(*target.Write)) string {
		w := students(1, 1)
		change(&w)
		return messageOf(t, "", w).id
	}
	event := func(w *target.Write) { w.Causes[0].Event = true }
	soft := func(w *target.Write) { w.Action = target.Update }
	ids := []string{
		id(func(*target.Write) {}), id(event), id(soft),
		id(func(w *target.Write) { w.Causes[0].Version++ }),
		id(func(w *target.Write) { w.Causes[0].Load++ }),
		id(func(w *target.Write) { w.Causes[0].Entity = "teacher" }),
		id(func(w *target.Write) { w.Table.Name = "other" }),
		id(func(w *target.Write) { w.Rows[0][1] = wire.Value{} }),
	}
	assert.Equal(t, len(ids), distinct(ids))
	assert.Equal(t, id(event), id(func(w *target.Write) { event(w); w.Causes[0].Load++ }), "an event is the same in every load")
	assert.Equal(t, id(soft), id(func(w *target.Write) { soft(w); w.Rows[0][1] = text("later") }), "a soft delete may read the clock")
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"7": 7 * time.Second, "Thu, 01 Jan 2026 00:02:00 GMT": 2 * time.Minute, "Wed, 31 Dec 2025 00:00:00 GMT": 0,
		"99999999999999": maxRetryAfter, "-1": 0, "soon": 0, "": 0,
	} {
		assert.Equal(t, want, retryAfter(header, now), header)
	}
}

func load(t *testing.T, yaml string) (*config.File, error) {
	name := filepath.Join(t.TempDir(), "tidings.yaml")
	require.NoError(t, os.WriteFile(name, []byte("store: postgres://127.0.0.1/store\n"+yaml), 0o600))
	return config.Load(name)
}

func TestTheManualsBotGetsItsBody(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/webhooks.md")
	require.NoError(t, err)
	example := regexp.MustCompile("(?s)WeChat Work bot.*?```yaml\n(.*?)```.*?```json\n(.*?)```").FindStringSubmatch(string(manual))
	t.Setenv("BOT_KEY", "key")
	t.Setenv("SCHOOL_TOKEN", "a-token-of-some-length")
	file, err := load(t, example[1])
	require.NoError(t, err)
	def := file.Subscribers[0]
	r, err := rule.Compile(def.Rules[0], wire.Schema{Entity: "student", Key: []string{"id"}, Columns: students(0, 0).Columns},
		target.Table{Name: "student"})
	require.NoError(t, err)
	w := students(1, 1)
	w.Rows, err = r.Rows(w.Rows[0])
	require.NoError(t, err)
	w.Columns = r.Columns
	assert.JSONEq(t, example[2], string(messageOf(t, def.Webhook.Body, w).body))

	s, err := newService(def)
	require.NoError(t, err)
	assert.Equal(t, 3*time.Second, s.interval)
	assert.Equal(t, answer{}, s.classify(200, []byte(`{"errcode":0,"errmsg":"ok"}`)))
	assert.ErrorContains(t, s.classify(200, []byte(`{"errcode":45009}`)).failure, "errcode 45009")
	assert.Contains(t, s.classify(200, []byte(`{"errcode":40008}`)).refusal, "40008")
	assert.Contains(t, s.classify(200, []byte(`<html>`)).refusal, "not a JSON object")
}

func TestBadSettingsAreExplained(t *testing.T) {
	for setting, remedy := range map[string]string{
		"webhook: {secret: hunter2}":            "openssl rand",
		`webhook: {secret: ""}`:                 "openssl rand",
		"webhook: {old_secret: " + secret + "}": "add the new secret",
		"webhook: {rate: 0/s}":                  "20/m",
		"webhook: {timeout: 2m}":                "at most 1m",
		"webhook: {body: xml}":                  "envelope or columns",
		"webhook: {retry_codes: [1]}":           "error_field",
		`verify: "@every 1h"`:                   "nothing to verify",
	} {
		_, err := load(t, `subscribers: {bot: {feed: "http://127.0.0.1:1", token: t, target: "webhook+http://127.0.0.1:1", `+
			`rules: [{entity: e}], `+setting+"}}")
		require.ErrorContains(t, err, remedy)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
