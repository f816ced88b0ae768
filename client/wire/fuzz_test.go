package wire_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
)

func FuzzMessage(f *testing.F) {
	const header = `{"v":1,"hub":"h","epoch":"e","batch":7,"batch_id":"b","part":1,` +
		`"entity":"pupil","scope":"5101/07","schema":"s","entries":`
	for _, entries := range []string{
		`[{"op":"update","type":2,"key":["1"],"version":7,"data":{"id":1},"old":{"id":0}}]}`,
		`[{"op":"leave","key":["1","é"],"version":1},` +
			`{"op":"event","key":["k"],"version":7,"ref":"/v1/large/x","expires":"2026-01-01T00:00:00Z"}]}`,
		`[{"op":"insert","key":[],"version":8,"data":[]}]}`, `[]}`, `[{"op":"del`, `null}`,
	} {
		f.Add([]byte(header + entries))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		m, err := wire.ParseMessage(payload)
		if err != nil {
			return
		}
		require.NotEmpty(t, m.Entries)
		for _, e := range m.Entries {
			require.True(t, len(e.Key) > 0 && e.Version >= 1 && e.Version <= m.Batch)
			require.True(t, e.Op.Removes() || e.Ref != "" || e.Data.Kind() == '{')
		}
		text, err := json.Marshal(m, jsontext.AllowDuplicateNames(true))
		require.NoError(t, err)
		if again, err := wire.ParseMessage(text); len(text) <= wire.MaxMessageBytes {
			require.NoError(t, err)
			require.Equal(t, m.Header, again.Header)
		}
	})
}

func FuzzMarker(f *testing.F) {
	f.Add([]byte(`{"v":1,"hub":"h","epoch":"e","batch":7,"batch_id":"b","previous":"a",` +
		`"scope":"5101","messages":{"pupil":2},"complete":true}`))
	f.Add([]byte(`{"v":1,"batch":1,"batch_id":"b","digests":{"pupil":"AAAA"},"generation":"g"}`))
	f.Add([]byte(`{"v":1,"batch":-1,"scope":"#","messages":{"a":1,"a":2}}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if m, err := wire.ParseMarker(payload); err == nil {
			require.True(t, m.V == wire.Version && m.Batch > 0 && m.BatchID != "")
			require.NotContains(t, m.Scope, "#")
		}
	})
}

func FuzzCursor(f *testing.F) {
	f.Add(wire.Cursor{Epoch: "e", Batch: 7, BatchID: "b", Part: 2, Grant: "g"}.String())
	f.Add(wire.Cursor{Epoch: "e", Load: &wire.Load{Since: -1, Entity: 1, Scope: "a/%2F", Key: `["1"]`}}.String())
	f.Add(wire.Cursor{Epoch: "e", Part: 1}.String())
	f.Add("e30")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := wire.ParseCursor(text)
		if err != nil {
			require.ErrorIs(t, err, wire.ErrBadRequest)
			return
		}
		require.GreaterOrEqual(t, c.Passed(), int64(0))
		again, err := wire.ParseCursor(c.String())
		require.NoError(t, err)
		require.Equal(t, c, again)
	})
}

func FuzzScope(f *testing.F) {
	for _, text := range []string{"", "/", "5101/07", "a//b/", "_/%5F/_", "a/#", "%", "%2F%00%ff", "成都/\uFFFE"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		scope, err := wire.ParseScope(text)
		if err != nil {
			return
		}
		again, err := wire.ParseScope(string(scope))
		require.NoError(t, err)
		require.Equal(t, scope, again)
		for _, prefix := range scope.Prefixes() {
			require.True(t, prefix.Contains(scope))
		}
	})
}

// filterMatches is MQTT's rule, for filters whose only wildcard is a final #.
func filterMatches(filter, topic string) bool {
	stem, open := strings.CutSuffix(filter, "/#")
	return topic == stem || open && strings.HasPrefix(topic, stem+"/")
}

func FuzzTopic(f *testing.F) {
	f.Add("5101", "07", "5101", "070")
	f.Add("5101", "", "5101", "07")
	f.Add("+", "#", "a/b", "\x00\xff")
	f.Add("", "_", "_", "")
	f.Fuzz(func(t *testing.T, a, b, c, d string) {
		granted, scope := wire.NewScope(a, b), wire.NewScope(c, d)
		clear, sealed := wire.Topics{Prefix: "p/", Hub: "h"}, wire.Topics{Prefix: "p/", Hub: "h", Sealed: true}
		topic := clear.Messages("pupil", scope)
		require.True(t, utf8.ValidString(topic) && !strings.ContainsAny(topic, "+#\x00"), topic)
		require.Equal(t, granted.Contains(scope), filterMatches(clear.Filter("pupil", granted), topic))
		require.Equal(t, granted.Contains(scope), filterMatches(clear.MarkerFilter(granted), clear.Marker(scope)))

		topic = sealed.Messages("pupil", scope)
		require.LessOrEqual(t, strings.Count(topic, "/"), 2)
		require.True(t, !granted.Contains(scope) || filterMatches(sealed.Filter("pupil", granted), topic))
	})
}
