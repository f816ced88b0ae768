package feed_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/feedtest"
)

func TestAHubNamesTheEntitiesThatItIsLoading(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "all: scope: 5101", "classes: entities: [class]")
	loading := func(grant string) []string {
		about, err := h.As(grant).Hub(t.Context())
		require.NoError(t, err)
		return about.Loading
	}
	assert.Empty(t, loading("all"))

	require.NoError(t, h.Hub.Resync(t.Context(), nil))
	assert.ElementsMatch(t, []string{"pupil", "class"}, loading("all"))
	assert.Equal(t, []string{"class"}, loading("classes"))

	_, catalog, err := h.Hub.Current(t.Context())
	require.NoError(t, err)
	class, err := catalog.Entity("class")
	require.NoError(t, err)
	require.NoError(t, h.Store.Entities().SetPaused(t.Context(), class.ID, true))
	assert.Equal(t, []string{"pupil"}, loading("all"), "a paused load may never end")

	require.NoError(t, h.Store.Entities().SetPaused(t.Context(), class.ID, false))
	h.Commit("")
	assert.Empty(t, loading("all"))
}
