package rule_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/sheet"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
	"github.com/tidings/tidings/internal/target"
)

// manual is the reference page with the record that its examples use.
type manual struct {
	text   string
	schema wire.Schema
	record []wire.Value
}

func readManual(t *testing.T) manual {
	text, err := os.ReadFile("../../../docs/rules.md")
	require.NoError(t, err)
	m := manual{text: string(text), schema: wire.Schema{Entity: "student", Engine: "postgres", Key: []string{"id"}}}
	for _, cells := range m.find(t, "(?m)^\\| `(.+)` \\| (\\w+) \\| `(.+)` \\|$") {
		m.schema.Columns = append(m.schema.Columns, wire.Column{Name: cells[1], Kind: wire.Kind(cells[2]), Element: wire.Text})
		m.record = append(m.record, values(cells[3])...)
	}
	return m
}

func (m manual) find(t *testing.T, pattern string) [][]string {
	found := regexp.MustCompile(pattern).FindAllStringSubmatch(m.text, -1)
	require.NotEmpty(t, found, pattern)
	return found
}

func (m manual) run(t *testing.T, defs []config.Rule) (lines string) {
	for _, def := range defs {
		if def.Entity != m.schema.Entity {
			continue
		}
		r, err := rule.Compile(def, m.schema, target.Table{Name: rule.TableName(def)})
		require.NoError(t, err)
		rows, err := r.Rows(m.record)
		require.NoError(t, err)
		for _, row := range show(r.Columns, rows...) {
			lines += "# " + r.Table.Name + ": " + row + "\n"
		}
	}
	return lines
}

func load(t *testing.T, rules string) ([]config.Rule, error) {
	name := filepath.Join(t.TempDir(), "tidings.yaml")
	text := "subscribers:\n  s:\n    feed: http://127.0.0.1:1\n    token: t\n    target: postgres://127.0.0.1:1/db\n    rules:\n      "
	require.NoError(t, os.WriteFile(name, []byte(text+strings.ReplaceAll(rules, "\n", "\n      ")), 0o600))
	f, err := config.Load(name)
	if err != nil {
		return nil, err
	}
	return f.Subscribers[0].Rules, nil
}

func TestTheManualsExpressions(t *testing.T) {
	t.Parallel()
	m := readManual(t)
	for _, cells := range m.find(t, "(?m)^\\| `([^`]+)` \\| `([^`]+)` \\|") {
		f, err := formula.Compile(cells[1], formula.Scope{Columns: m.schema.Columns}, "")
		if assert.NoError(t, err, cells[1]) {
			v, err := f.Value(&formula.Input{Values: m.record})
			assert.NoError(t, err, cells[1])
			assert.Equal(t, values(cells[2])[0], v, cells[1])
		}
	}
	for _, name := range formula.Functions() {
		assert.True(t, regexp.MustCompile(`\b`+name+`\(`).MatchString(m.text), "%s has no example", name)
	}
}

func TestTheManualsRules(t *testing.T) {
	t.Parallel()
	m := readManual(t)
	for _, block := range m.find(t, "(?s)```yaml\n(.*?\n)(# .*?)```") {
		defs, err := load(t, block[1])
		require.NoError(t, err)
		assert.Equal(t, block[2], m.run(t, defs))
	}
	read, err := sheet.Read(strings.NewReader(m.find(t, "(?s)```csv\n(.*?)```")[0][1]), sheet.Options{})
	require.NoError(t, err)
	assert.Equal(t, "# pupil: pupil_no=9007199254740993 phone=138****5678\n", m.run(t, read.Rules))
}

func TestAConfigRefusesMalformedRules(t *testing.T) {
	t.Parallel()
	for keys, problem := range map[string]string{
		"delete: never":                "delete: must be hard, soft or ignore",
		"delete: soft":                 "deleted: missing",
		"deleted: {gone: true}":        `has no use without "delete: soft"`,
		"where: ":                      "where: is empty",
		"columns: {}":                  "columns: is empty",
		"each: tags":                   `needs "columns"`,
		`columns: {id: id, note: "" }`: "columns.note: has no value",
	} {
		_, err := load(t, "- entity: student\n  "+keys)
		assert.ErrorContains(t, err, problem)
		assert.ErrorContains(t, err, "tidings.yaml:")
	}
}
