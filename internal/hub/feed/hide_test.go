package feed_test

import (
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/testing/feedtest"
)

func TestHidingFollowsARenamedColumn(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "all: evolve: true")
	h.Entities = []string{"room: {table: room, evolve: true}"}
	h.Grants = append(h.Grants, "hidden: evolve: true, hide: {room: [name]}")
	h.Apply()
	h.Commit(`INSERT INTO room VALUES (1, '5101', '07', 'Private'), (2, '5101', '07', repeat('Private', 20000))`)
	require.NoError(t, h.Hub.Look(t.Context()))
	h.DB.Exec(`ALTER TABLE room RENAME name TO title`)
	require.NoError(t, h.Hub.Look(t.Context()))
	require.NoError(t, admin.NewReviser(h.Site).Round(t.Context()))
	h.Commit("")

	privateEntries := func(grant string) (private int) {
		fetched, err := client.Fetch(t.Context(), h.As(grant), wire.Query{Since: time.Unix(1, 0)})
		require.NoError(t, err)
		for _, m := range fetched.Messages {
			for _, e := range m.Entries {
				var data map[string]any
				require.NoError(t, json.Unmarshal(e.Data, &data))
				private += len(data) - 3
			}
		}
		return private
	}
	assert.Equal(t, 4, privateEntries("all"), "a renamed column is not withdrawn")
	assert.Zero(t, privateEntries("hidden"))
	about, err := h.As("hidden").Hub(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"room"}, about.Evolving)
	assert.Equal(t, []string{wire.Concealed("name")}, about.Schemas[2].Withheld)

	h.Grants[1] = "hidden: evolve: true, hide: {room: [title]}"
	h.Apply()
	assert.Zero(t, privateEntries("hidden"), "under its earlier name too")

	h.Entities, h.Grants = []string{"room: {table: room, evolve: true, exclude: [title]}"}, h.Grants[:1]
	h.Apply()
	assert.Zero(t, privateEntries("all"), "a withheld column leaves the log under both names")
}
