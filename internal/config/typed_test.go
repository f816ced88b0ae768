package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

func typedBase(t *testing.T) *config.File {
	name := filepath.Join(t.TempDir(), "tidings.yaml")
	require.NoError(t, os.WriteFile(name, []byte(`
mqtt: {url: "tcp://broker.invalid:1883"}
hub:
  name: edu
  source: postgres://hub:hidden-1@source.invalid/edu
  entities: {pupil: {table: pupil, description: "costs $${PRICE}"}}
  grants: {east: {token: hidden-2-hidden-2}}
subscribers:
  far:
    feed: https://feed.invalid
    token: hidden-3
    target: postgres://far:hidden-4@db.invalid/far?sslrootcert=/hidden-5
    rules: [{entity: pupil, where: '"$${A}" != name'}]
  hook:
    target: webhook+https://chat.invalid/hidden-6
    webhook: {secret: whsec_hiddenhiddenhiddenhiddenhidden77}
    rules: [{entity: pupil}]
  file: {target: "sqlite:///copy.db", rules: [{entity: pupil}]}
`), 0o600))
	f, err := config.Load(name)
	require.NoError(t, err)
	return f
}

func typedText(t *testing.T, f *config.File, item config.Item) string {
	text, err := f.Text(item, func(r config.Rule) config.Rule { return r })
	require.NoError(t, err)
	return text
}

func TestTypedTextHidesSecretsAndReadsBack(t *testing.T) {
	base := typedBase(t)
	items := config.Definitions{}.Differing(base.Definitions)
	require.Len(t, items, 4)
	for _, item := range items {
		text := typedText(t, base, item)
		assert.NotContains(t, text, "hidden")
		f, err := base.Typed(base.Definitions, item, text)
		require.NoError(t, err, text)
		assert.Equal(t, base.Definitions, f.Definitions)
	}
}

func TestTypedTextReadsNoVariable(t *testing.T) {
	t.Setenv("TYPED_PRIVATE", "private")
	base, text := typedBase(t), "${TYPED_PRIVATE} $${TYPED_PRIVATE} $$${TYPED_PRIVATE} ${TYPED_PRIVATE:-x}"
	f, err := base.Typed(base.Definitions, config.Item{Kind: config.EntityItem, Name: "pupil"}, "table: pupil\ndescription: '"+text+"'")
	require.NoError(t, err)
	assert.Equal(t, text, f.Hub.Entities[0].Description)
	assert.Equal(t, "costs ${PRICE}", base.Hub.Entities[0].Description, "the base is shared, and must not change")
}

func TestTypedTextIsRefused(t *testing.T) {
	base := typedBase(t)
	const far = "postgres://far@db.invalid/far " + config.Kept
	for _, c := range []struct{ name, from, to, problem string }{
		{"far", "db.invalid", "other.invalid", "type the whole URL again"},
		{"far", "feed.invalid", "other.invalid", "token: a secret is kept only while"},
		{"hook", "chat.invalid " + config.Kept, "other.invalid/x", "webhook.secret: a secret is kept only while"},
		{"far", far, "postgres://far@other.invalid/far", "must be whole"},
		{"far", far, "postgresql://far:x@/far", "must be whole"},
		{"far", far, "postgres://far:x@other.invalid/far?passfile=x", `only a config file can set "passfile"`},
		{"far", far, "postgres://far:${PGPASSWORD}@other.invalid/far", "variables work only in files"},
		{"far", far, "opensearch+https://other.invalid?ca=ca.pem", "only a config file can name one"},
		{"far", far, "sqlite:///new.db", "only a config file can name one"},
		{"file", "copy.db", "other.db", "only a config file can name one"},
		{"file", "rules:", "include: other.yaml\nrules:", "unknown key"},
		{"file", "entity: pupil", "entity: pupil\n    columns: {&a '${HOME}': id, b: *a}", "aliases work only in files"},
		{"file", "entity: pupil", "entity: pupil\n    where: ! archived", `starts with "!"`},
		{"file", "rules:", "---\nrules:", "second YAML document"},
	} {
		item := config.Item{Kind: config.SubscriberItem, Name: c.name}
		text := typedText(t, base, item)
		require.Contains(t, text, c.from)
		_, err := base.Typed(base.Definitions, item, strings.Replace(text, c.from, c.to, 1))
		if assert.ErrorContains(t, err, c.problem, c.to) {
			assert.NotContains(t, err.Error(), "hidden")
		}
	}
}

func TestRestoredKeepsTodaysGrantsAndSecrets(t *testing.T) {
	earlier, today := typedBase(t), typedBase(t)
	today.Hub.Grants, today.Hub.Entities[0].Table, today.Subscribers = nil, "other", today.Subscribers[:1]
	today.Subscribers[0].Target, today.Subscribers[0].Token = "postgres://far:renewed@db.invalid/far", "renewed"
	f, err := today.Restored(today.Definitions, earlier.Definitions)
	require.NoError(t, err)
	assert.Empty(t, f.Hub.Grants)
	assert.Equal(t, earlier.Hub.Entities, f.Hub.Entities)
	assert.Equal(t, today.Subscribers[0], f.Subscribers[0])
	assert.Equal(t, earlier.Subscribers[1:], f.Subscribers[1:])
}
