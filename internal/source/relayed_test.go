package source_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

func TestARelayHoldsWhatIsUnreviewedFromGrantsThatDoNotEvolve(t *testing.T) {
	entity := func(name string, evolve bool, columns ...wire.Column) source.Entity {
		e, err := source.NewEntity(config.Entity{Name: name, Evolve: evolve}, "postgres", columns, []string{columns[0].Name})
		require.NoError(t, err)
		return e
	}
	id, given, card := wire.Column{Name: "id"}, wire.Column{Name: "given", ID: "name"}, wire.Column{Name: "card"}
	applied := []source.Entity{entity("kid", false, id, wire.Column{Name: "name"}, wire.Column{Name: "note"}), entity("gone", false, id)}
	offered := []source.Entity{entity("kid", true, id, given, card), entity("club", true, id), entity("named", false, id)}

	assert.Equal(t, offered, source.Relayed(applied, offered, []config.Grant{{Evolve: true}, {Entities: []string{"named"}}}))

	careful := []config.Grant{{Evolve: true}, {}}
	next := source.Relayed(applied, offered, careful)
	require.Len(t, next, 2)
	assert.Equal(t, []wire.Column{id, given}, next[0].Schema.Columns)
	assert.False(t, next[0].Evolve)
	assert.Equal(t, offered[2], next[1])
	assert.True(t, next[0].RelaysAs(source.Relayed(next, offered, careful)[0]), "the next round changes nothing")

	rekeyed := source.Relayed(applied, []source.Entity{entity("kid", true, card, id, given)}, careful)
	assert.Equal(t, []wire.Column{id, {Name: "name"}}, rekeyed[0].Schema.Columns)
}
