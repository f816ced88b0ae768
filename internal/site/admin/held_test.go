package admin

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// shaped describes an entity over text columns, of which the first is the primary key.
func shaped(t *testing.T, def config.Entity, columns ...string) source.Entity {
	t.Helper()
	var available []wire.Column
	for _, name := range columns {
		available = append(available, wire.Column{Name: name, Kind: wire.Text, Type: "text"})
	}
	e, err := source.NewEntity(def, "postgres", available, columns[:1])
	require.NoError(t, err)
	return e
}

func TestANewColumnIsHeldUntilItIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		before, after config.Entity
		publish       []string
		held          bool
	}{
		"nothing names it":          {held: true},
		"--publish names it":        {publish: []string{"kid.card"}},
		"--publish names another":   {publish: []string{"pet.card"}, held: true},
		"columns names it":          {after: config.Entity{Columns: []string{"phone", "card"}}},
		"columns is dropped":        {before: config.Entity{Columns: []string{"phone"}}, held: true},
		"it is no longer excluded":  {before: config.Entity{Exclude: []string{"card"}}},
		"critical does not publish": {after: config.Entity{Critical: []string{"card"}}, held: true},
		"the query gains it by name": {before: config.Entity{Query: "SELECT id, phone"},
			after: config.Entity{Query: "SELECT id, phone, k.CARD"}},
		"a star brings it": {
			before: config.Entity{Query: "SELECT * FROM kid"}, after: config.Entity{Query: "SELECT * FROM kid JOIN " +
				"card_holder"}, held: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.before.Name, c.after.Name = "kid", "kid"
			applied := shaped(t, config.Entity{Name: "kid"}, "id", "phone")
			applied.Entity = c.before
			described := shaped(t, c.after, "id", "phone", "card")

			e, err := holdNewColumns(applied, described, c.publish)
			require.NoError(t, err)
			if !c.held {
				assert.Equal(t, described, e)
				return
			}
			assert.Equal(t, []string{"card"}, e.Held)
			assert.Equal(t, applied.Schema, e.Schema)
			assert.Equal(t, applied.Selected, e.Selected)
		})
	}
}

func TestAHeldColumnMayBeTheScope(t *testing.T) {
	applied := shaped(t, config.Entity{Name: "kid"}, "id")
	e, err := holdNewColumns(applied, shaped(t, config.Entity{Name: "kid", Scope: []string{"city"}}, "id", "city"), nil)
	require.NoError(t, err)
	excluding := shaped(t, config.Entity{Name: "kid", Scope: []string{"city"}, Exclude: []string{"city"}}, "id", "city")
	assert.Equal(t, excluding.Schema, e.Schema)
	assert.Equal(t, excluding.Selected, e.Selected)
}

func TestANewPrimaryKeyMustBeNamed(t *testing.T) {
	applied := shaped(t, config.Entity{Name: "kid"}, "id")
	_, err := holdNewColumns(applied, shaped(t, config.Entity{Name: "kid"}, "id card", "id"), nil)
	assert.ErrorContains(t, err, "tidings apply --publish 'kid.id card'")
}
