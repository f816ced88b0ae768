package discover_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
	"github.com/tidings/tidings/internal/source"
)

const sourceURL = "postgres://host/app"

// input has these tables, each with a key, and a pattern for all of them.
func input(tables ...string) discover.Input {
	var in discover.Input
	in.Hub = &config.Hub{Source: sourceURL, Tables: &config.Tables{Include: []string{"*"}}}
	for _, name := range tables {
		t := source.Table{Name: name, Schema: "public", HasKey: true}
		if parts := discover.Parts(name); len(parts) > 1 {
			t.Schema = parts[0]
		}
		in.Tables = append(in.Tables, t)
	}
	return in
}

func tablesByName(in discover.Input) map[string]string {
	tables := map[string]string{}
	for _, c := range discover.Find(in).Candidates {
		tables[c.Name] = c.Table
	}
	return tables
}

func TestPatterns(t *testing.T) {
	in := input("kid", "hr.pay", "hr.person", `"Audit/2024"`, "area", `"学生"`, "other.kid")
	in.Hub.Tables = &config.Tables{Include: []string{"hr.*", "public.kid", "a*", "学?"}, Exclude: []string{"PAY", `"Audit*"`}}
	assert.Equal(t, map[string]string{"kid": "kid", "hr_person": "hr.person", "area": "area", "学生": `"学生"`}, tablesByName(in))
	assert.Equal(t, []string{"other.kid"}, discover.Find(in).Unselected)
}

func TestAnExclusionThatMatchesNothingIsReported(t *testing.T) {
	in := input("kid", `"Pay Slip"`, `"a、b*"`)
	in.Hub.Tables.Exclude = []string{"pay slip", "kdi", config.LiteralPattern("a、b*"), "tmp_*"}
	assert.Equal(t, []string{"kdi", "tmp_*"}, discover.Find(in).Unmatched)
	assert.Equal(t, map[string]string{"kid": "kid"}, tablesByName(in))
}

func TestSomeTablesNeverMatch(t *testing.T) {
	in := input("kid", "_kid_gho", "_kid_ghc", "_kid_del", "_kid_20240101120000_del", "_kid_new", "__kid_new", "_kid_old",
		"repack.table_1", "account", `"Account"`, "copy", "remote", "kid_new")
	in.Hub.Entities = []config.Entity{{Name: "person", Table: "PUBLIC . ACCOUNT"}}
	in.Subscribers = []config.Subscriber{
		{Target: sourceURL, Rules: []config.Rule{{Entity: "kid", Table: "public.copy"}, {Entity: "remote"}}},
		{Target: "postgres://host/other", Rules: []config.Rule{{Entity: "kid"}}},
	}
	assert.Equal(t, map[string]string{"kid": "kid", "account": `"Account"`, "kid_new": "kid_new"}, tablesByName(in))
}

func TestANameStaysWithItsTable(t *testing.T) {
	in := input(`"Order Lines"`, "order_lines", "gone", `"Gone"`, `"Back"`, "back")
	assert.Equal(t, `"Order Lines"`, tablesByName(in)["order_lines_2"])

	in.Applied = []source.Entity{{Entity: config.Entity{Name: "order_lines", Table: `"Order Lines"`}}}
	in.Retired = map[string]string{"gone": `"GONE"`, "back": `"Back"`}
	assert.Equal(t, map[string]string{
		"order_lines": `"Order Lines"`, "order_lines_2": "order_lines",
		"gone_2": "gone", "gone_3": `"Gone"`, "back": `"Back"`, "back_2": "back",
	}, tablesByName(in))
}

func TestARenameDoesNotPublishPrivateColumns(t *testing.T) {
	in := input("people")
	account := config.Entity{Name: "account", Table: "account", Exclude: []string{"password"}}
	in.Hub.Entities = []config.Entity{account}
	in.Applied = []source.Entity{{Entity: account}}
	found := discover.Find(in)
	require.Len(t, found.Candidates, 1)
	assert.Contains(t, found.Candidates[0].Obstacle, "may be table account under a new name")
	assert.Empty(t, found.Missing, "the file defines it")

	in.Hub.Entities = nil
	found = discover.Find(in)
	assert.Empty(t, found.Candidates[0].Obstacle)
	assert.Equal(t, []config.Entity{account}, found.Missing)
}
