package config_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

func TestEveryFullWidthColonIsNamedWithItsLine(t *testing.T) {
	lines := strings.Split(strings.TrimSpace(base), "\n")
	for i, line := range lines {
		key, value, _ := strings.Cut(line, ":")
		for _, mistyped := range []string{key + "：" + value, key + "：" + strings.TrimSpace(value)} {
			text := strings.Join(lines[:i], "\n") + "\n" + mistyped + "\n" + strings.Join(lines[i+1:], "\n")
			_, err := load(t, strings.TrimSpace(text))
			require.Error(t, err, mistyped)
			assert.Regexp(t, `tidings.yaml:`+strconv.Itoa(i+1)+`: .*full-width colon`, err.Error(), mistyped)
		}
	}
	_, err := load(t, strings.ReplaceAll(base, ": ", "："))
	assert.ErrorContains(t, err, "full-width colon")
}

func TestALookalikeIsNamedAsTheCause(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"code: 1", "code:\u30001", ":9: .*full-width space"},
		{"      code: 1", "\u3000\u3000\u3000code: 1", ":9: .*full-width space"},
		{"code: 1", "exclude: [phone，id_card]", ":9: .*full-width comma"},
		{"code: 1", "watch: {parent: {key: id，keys: x}}", ":9: .*full-width comma"},
		{"code: 1", "watch: {parent: {key: id，keys：x}}", ":9: .*full-width colon"},
		{`{at: "02:00"}`, `{at："02:00"}`, ":5: .*full-width colon"},
		{"scope: 5101/07", "scope: “5101/07”", ":13: .*full-width quotes"},
		{"id: id", "id: “a ? b : c”", ":17: .*full-width quotes"},
		{"id: id", "id:\n            value：id", ":18: .*full-width colon"},
		{"\n          id: id", " {id：id}", ":16: .*full-width colon"},
		{"postgres://", "postgres：//", ":4: .*full-width colon"},
		{"postgres://", "postgres://host：5432/", ":4: .*full-width colon"},
		{"code: 1", "description: |\n        注意：甲\n      code：1\n      shared: true", ":11: .*full-width colon"},
		{"code: 1", "code: 1\n#\x00 \x00a\x00", "UTF-16 without a byte order mark"},
		{"code: 1", "description: |\n        注意：甲\n      code: a: b", ":11: mapping values"},
	} {
		_, err := load(t, edit(c.old, c.new))
		require.Error(t, err, c.new)
		assert.Regexp(t, c.want, err.Error(), c.new)
	}
}

func TestChineseTextStaysAsItIs(t *testing.T) {
	const columns = "姓名：: {value: name, description: “注意：甲，乙”}\n          \"“甲”\": \"“乙”\"\n        key: [金额（元，含税）, \"甲，乙\"]"
	f := mustLoad(t, edit("id: id", columns))
	rule := f.Subscribers[0].Rules[0]
	assert.Equal(t, []config.Column{{Name: "姓名：", Value: "name", Description: "“注意：甲，乙”"}, {Name: "“甲”", Value: "“乙”"}}, rule.Columns)
	assert.Equal(t, []string{"金额（元，含税）", "甲，乙"}, rule.Key)

	item := config.Item{Kind: config.SubscriberItem, Name: "east"}
	text, err := f.Text(item, func(r config.Rule) config.Rule { return r })
	require.NoError(t, err)
	typed, err := f.Typed(f.Definitions, item, text)
	require.NoError(t, err)
	assert.Equal(t, f.Subscribers, typed.Subscribers)

	_, err = f.Typed(f.Definitions, item, strings.Replace(text, "scope: ", "scope：", 1))
	require.Error(t, err)
	line, message := config.TypedLine(err.Error())
	assert.Equal(t, "1", line)
	assert.Contains(t, message, "full-width colon")
}
