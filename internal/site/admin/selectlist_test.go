package admin

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

func TestAQueryPublishesOnlyWhatItSelectsByName(t *testing.T) {
	for query, held := range map[string]bool{
		"SELECT k.*, left(card, 4) AS hint FROM kid k":                      true,
		"SELECT k.*, coalesce(phone, card, '') AS a FROM kid k":             true,
		"SELECT k.*, phone || k.card FROM kid k":                            true,
		"SELECT * FROM kid WHERE card IS NULL":                              true,
		"SELECT * FROM kid ORDER BY id, card":                               true,
		"SELECT *, 'a, card, b' AS note -- , card\nFROM kid":                true,
		"WITH c AS (SELECT id, card FROM old) SELECT k.* FROM kid k, c":     true,
		"SELECT id, phone, card::text FROM kid":                             false,
		"SELECT id, count(*) card FROM kid GROUP BY id":                     false,
		`SELECT k.*, w."card" FROM kid k JOIN wallet w USING (id)`:          false,
		"SELECT DISTINCT w.`card`, k.* FROM kid k JOIN wallet w USING (id)": false,
		"SELECT k.*, (SELECT max(n) FROM wallet) AS card FROM kid k":        false,
	} {
		applied := shaped(t, config.Entity{Name: "kid"}, "id", "phone")
		e, err := holdNewColumns(applied, shaped(t, config.Entity{Name: "kid", Query: query}, "id", "phone", "card"), nil)
		require.NoError(t, err)
		assert.Equal(t, held, e.Schema.Index("card") < 0, query)
	}
}

func TestAnEntityThatReturnsHoldsWhatItNeverPublished(t *testing.T) {
	kid := shaped(t, config.Entity{Name: "kid"}, "id", "phone", "card")
	pet := shaped(t, config.Entity{Name: "pet"}, "id", "card").Schema
	former := shaped(t, config.Entity{Name: "kid"}, "id", "phone").Schema

	e, err := holdNeverPublished([]wire.Schema{pet, former}, kid, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"card"}, e.Held)
	assert.Equal(t, former, e.Schema)

	e, err = holdNeverPublished([]wire.Schema{pet}, kid, nil)
	require.NoError(t, err)
	assert.Equal(t, kid, e, "a new entity publishes every column")
}
