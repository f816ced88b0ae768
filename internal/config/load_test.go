package config_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

const base = `mqtt: {url: "tcp://127.0.0.1:1883"}
hub:
  name: edu
  source: postgres://app@127.0.0.1/edu
  archive: {at: "02:00"}
  entities:
    student:
      table: student
      code: 1
subscribers:
  east:
    target: sqlite://east.db
    scope: 5101/07
    rules:
      - entity: student
        columns:
          id: id
`

// load reads the text as tidings.yaml, in a directory that also has the pairs of names and texts.
func load(t *testing.T, text string, others ...string) (*config.File, error) {
	t.Chdir(t.TempDir())
	for files := append(others, "tidings.yaml", text); len(files) > 0; files = files[2:] {
		require.NoError(t, os.MkdirAll(filepath.Dir(files[0]), 0o700))
		require.NoError(t, os.WriteFile(files[0], []byte(files[1]), 0o600))
	}
	return config.Load("tidings.yaml")
}

func mustLoad(t *testing.T, text string, others ...string) *config.File {
	t.Helper()
	f, err := load(t, text, others...)
	require.NoError(t, err)
	return f
}

func edit(old, replacement string) string { return strings.Replace(base, old, replacement, 1) }

func TestAnErrorNamesFileLineKeyAndRemedy(t *testing.T) {
	t.Setenv("EMPTY", "")
	for _, c := range []struct{ old, new, place, remedy string }{
		{"table:", "tabel:", "8: hub.entities.student.tabel", "the keys here are description, table"},
		{"      table: student\n", "", "7: hub.entities.student.table", "name the entity's table"},
		{"code: 1", "code: one", "9: hub.entities.student.code", "whole number"},
		{"code: 1", "code: 10000", "9: hub.entities.student.code", "between 1 and 9999"},
		{"code: 1", "table: pupil", "9: hub.entities.student.table", "already set on line 8"},
		{"code: 1", "resync: daily", "9: hub.entities.student.resync", "write a cron line"},
		{"code: 1", `resync: "@every 0s"`, "9: hub.entities.student.resync", "write a cron line"},
		{"code: 1", "resync: 0 3 ? * MON", "9: hub.entities.student.resync", "write a cron line"},
		{"code: 1", "resync: 0 0 31 2 *", "9: hub.entities.student.resync", "ever comes due"},
		{"code: 1", "key: [id, id]", "9: hub.entities.student.key", "twice"},
		{"code: 1", "key: [id, school", "9", "expected ',' or ']'"},
		{"mqtt:", "```yaml\nmqtt:", "1", "cannot start any token"},
		{"sqlite://east.db", "postgresql://writer@127.0.0.1/edu", "15: subscribers.east.rules[0].table", "name another table"},
		{"code: 1", "watch: {family: {key: id}}", "9: hub.entities.student.watch", `needs a "query"`},
		{"code: 1", "events: ${EMPTY}", "9: hub.entities.student.events", "true or false"},
		{"name: edu", "name: a/b", "3: hub.name", "a letter or digit"},
		{"name: edu", "name: [a]", "3: hub.name", "quote it"},
		{"name: edu", "name: ${NOT_SET}", "3: hub.name", "${NOT_SET:-value}"},
		{"name: edu", "name: ${MISSPELT", "3: hub.name", "a letter or digit"},
		{"postgres://app", "oracle://app:hunter2", "4: hub.source", "use PostgreSQL"},
		{"postgres://app", "postgres://app:hunter2#", "4: hub.source", "percent-escape"},
		{"postgres://app", "postgres://app:12/hunter2", "4: hub.source", "percent-escape"},
		{"postgres://app", "mysql://app", "1: store", "add store:"},
		{`"02:00"`, "2am", "5: hub.archive.at", `write it as "02:00"`},
		{`archive: {at: "02:00"}`, "capture: wal", "5: hub.capture", "triggers or log"},
		{`at: "02:00"`, "zone: Mars", "5: hub.archive.zone", "IANA"},
		{`at: "02:00"`, "keep_log: week", "5: hub.archive.keep_log", "7d"},
		{`at: "02:00"`, "keep_removals: 1d", "5: hub.archive.keep_removals", "at least keep_log"},
		{`at: "02:00"`, "keep_log: 0s", "5: hub.archive.keep_log", "more than zero"},
		{`at: "02:00"`, "keep_changes: 0d", "5: hub.archive.keep_changes", "more than zero"},
		{`at: "02:00"`, `zone: "${EMPTY}"`, "5: hub.archive.zone", "leave the key out"},
		{"code: 1", "window: 0", "9: hub.entities.student.window", "more than zero"},
		{"code: 1", "columns: []", "9: hub.entities.student.columns", "leave the key out"},
		{"code: 1", "columns:", "9: hub.entities.student.columns", "leave the key out"},
		{"code: 1", "query: |", "9: hub.entities.student.query", "leave the key out"},
		{"hub:", "store: ${EMPTY}\nhub:", "2: store", "leave the key out"},
		{"hub:", "admin_listen: ${EMPTY}\nhub:", "2: admin_listen", "leave the key out"},
		{"hub:", "listen_tls:\nhub:", "2: listen_tls", "leave the key out"},
		{`archive: {at: "02:00"}`, "grants: {east: {rate: 0}}", "5: hub.grants.east.rate", "more than zero"},
		{`archive: {at: "02:00"}`, "grants: {east: {entities: []}}", "5: hub.grants.east.entities", "leave the key out"},
		{`archive: {at: "02:00"}`, "grants: {east: {token: hunter2}}", "5: hub.grants.east.token", "openssl rand"},
		{"sqlite://east.db", "ftp://me:hunter2@east", "12: subscribers.east.target", "starts with postgres://"},
		{"5101/07", "", "13: subscribers.east.scope", "leave the key out"},
		{"5101/07", "${EMPTY}", "13: subscribers.east.scope", "leave the key out"},
		{"5101/07", "5101/${EMPTY}", "13: subscribers.east.scope", "EMPTY is empty"},
		{"5101/07", "5101/#", "13: subscribers.east.scope", "no wildcard"},
		{"entity: student", "entity: pupil", "15: subscribers.east.rules[0].entity", "use a name from hub.entities"},
		{"columns:\n          id: id", "where:", "16: subscribers.east.rules[0].where", "give a condition"},
		{"columns:\n          id: id", "delete: soft", "15: subscribers.east.rules[0].deleted", "say what a soft delete writes"},
		{"id: id", "- id", "17: subscribers.east.rules[0].columns", "stray dashes"},
		{"id: id", "id:", "17: subscribers.east.rules[0].columns.id", "give an expression"},
		{"id: id", "id: !hidden", "17: subscribers.east.rules[0].columns.id", "quote"},
		{"id: id", "id: !hidden && shown", "17", "quote"},
		{"id: id", "id: !hidden or shown", "17: subscribers.east.rules[0].columns.id", "quote"},
		{"id: id", "id: ! hidden", "17: subscribers.east.rules[0].columns.id", "quote"},
		{"  name", "\tname", "3", "starts with a tab"},
		{"subscribers:", "---\nsubscribers:", "10", "remove the '---'"},
		{"subscribers:", "include: gone.yaml\nsubscribers:", "10: include", "relative to this file"},
	} {
		_, err := load(t, edit(c.old, c.new))
		var problems *config.Error
		if assert.ErrorAs(t, err, &problems, c.new) {
			assert.True(t, strings.HasPrefix(err.Error(), "tidings.yaml:"+c.place+": "), "%s: %v", c.new, err)
			assert.Contains(t, problems.Problems[0], c.remedy, c.new)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestSchedulesAreThoseThatTemporalTakes(t *testing.T) {
	for _, schedule := range []string{"@every 1d", "@every 90m", "@daily", "0 3 * * 7", "0 3 * * 5-7", "0 0 29 2 *"} {
		assert.Equal(t, schedule, mustLoad(t, edit("code: 1", "resync: '"+schedule+"'")).Hub.Entities[0].Resync)
	}
}

func TestAllProblemsComeAtOnce(t *testing.T) {
	_, err := load(t, strings.NewReplacer("code: 1", "code: x", "target:", "targte:").Replace(base))
	require.Regexp(t, `^tidings.yaml:9: .*\ntidings.yaml:12: .*$`, err.Error())
}

func TestValuesStayTheTextThatWasWritten(t *testing.T) {
	for _, text := range []string{"07", "0x1F", "1e3", "1.10", "no", "2024-03-05", "5101/007"} {
		f := mustLoad(t, strings.NewReplacer("5101/07", text, "id: id", "id: "+text).Replace(base))
		require.Equal(t, wire.Scope(text), f.Subscribers[0].Scope)
		require.Equal(t, text, f.Subscribers[0].Rules[0].Columns[0].Value)
	}
	f := mustLoad(t, edit("id: id", "z: null\n          a: {value: id, description: 学号}"))
	require.Equal(t, []config.Column{{Name: "z", Value: "null"}, {Name: "a", Value: "id", Description: "学号"}},
		f.Subscribers[0].Rules[0].Columns)
}

func TestAVariableIsOnlyEverText(t *testing.T) {
	t.Setenv("ODD", "a: [b\n# ${OTHER}")
	t.Setenv("EMPTY", "")
	for text, want := range map[string]string{
		"${ODD}":                               "a: [b\n# ${OTHER}",
		"${NOT_SET:-x}${EMPTY:-y}${NOT_SET:-}": "xy",
		"$${ODD} $ODD":                         "${ODD} $ODD",
	} {
		require.Equal(t, want, mustLoad(t, edit("code: 1", "description: "+text)).Hub.Entities[0].Description)
	}
}

func TestDefaults(t *testing.T) {
	f := mustLoad(t, edit(`at: "02:00"`, "keep_log: 45d"))
	const days = config.Duration(24 * time.Hour)
	require.Equal(t, config.Archive{At: "02:00", Zone: "UTC", KeepLog: 45 * days, KeepRemovals: 45 * days}, f.Hub.Archive)
	require.Equal(t, f.Hub.Source, f.Store)
	require.Equal(t, "127.0.0.1:8480", f.Listen)
}

func TestIncludedFilesExtendAndKeepTheirOwnPlaces(t *testing.T) {
	const teacher = "include: ../tidings.yaml\nhub: {entities: {teacher: {table: teacher}}}\n" +
		"subscribers:\n  east:\n    rules:\n      - entity: %s\n"
	f := mustLoad(t, base+"include: [more/*.yaml]", "more/a.yaml", fmt.Sprintf(teacher, "teacher"), "more/empty.yaml", "# nothing yet")
	require.Len(t, f.Hub.Entities, 2)
	require.Len(t, f.Subscribers, 1)
	require.Equal(t, "teacher", f.Subscribers[0].Rules[1].Entity)

	_, err := load(t, base+"include: more/a.yaml", "more/a.yaml", fmt.Sprintf(teacher, "ghost"))
	require.ErrorContains(t, err, "more/a.yaml:6: subscribers.east.rules[1].entity: ")
	_, err = load(t, base+"include: a.yaml", "a.yaml", "subscribers: {east: {scope: 5101}}")
	require.ErrorContains(t, err, "a.yaml:1: subscribers.east.scope: already set at tidings.yaml:13")
}

func TestAnchorsShareSettingsAndOwnKeysWin(t *testing.T) {
	f := mustLoad(t, edit("  east:", "  east: &east")+"  west: {<<: *east, scope: 5101/08}")
	require.Equal(t, wire.Scope("5101/08"), f.Subscribers[1].Scope)
	require.Equal(t, f.Subscribers[0].Rules, f.Subscribers[1].Rules)

	_, err := load(t, edit("  east:", "  east: &east\n    <<: *east"))
	require.ErrorContains(t, err, "use fewer aliases")
}

func TestAnExportReadsBackAndHoldsNoSecret(t *testing.T) {
	const token, source = "0123456789abcdef", "postgres://app:hunter2@127.0.0.1/edu"
	f := mustLoad(t, strings.NewReplacer(
		"postgres://app@127.0.0.1/edu", source,
		`archive: {at: "02:00"}`, "archive: {keep_log: 36h}\n  grants: {east: {token: "+token+", scope: 07, entities: student}}",
		"code: 1", "query: \"SELECT 1\\n  FROM t -- $${x}\"\n      watch: {'\"a.b\"': {key: id}}\n      code: 1",
		"id: id", `{id: id, "null": null, "no": '"x: y"', "<<": "!a", b: {value: "007", description: "null"}}`,
	).Replace(base))
	var export bytes.Buffer
	require.NoError(t, f.Export(&export, f.Definitions, func(r config.Rule) config.Rule { return r }))
	require.NotContains(t, export.String(), token)
	require.NotContains(t, export.String(), "hunter2")

	t.Setenv("HUB_SOURCE", source)
	t.Setenv("HUB_GRANTS_EAST_TOKEN", token)
	require.Equal(t, f.Definitions, mustLoad(t, export.String()).Definitions, export.String())
}

func TestSecretsStayOutOfPrint(t *testing.T) {
	printed := fmt.Sprintf("%v %+v", config.URL("postgres://app:hunter2@db/edu?password=hunter2"),
		config.MQTT{URL: "tcp://a:hunter2%@b", Password: "hunter2"})
	require.Contains(t, printed, "postgres://app@db/edu")
	require.NotContains(t, printed, "hunter2")
}
