package hub_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/postgres"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/feedtest"
)

// movedSource knows only its latest position, as MySQL does.
type movedSource struct {
	source.Source
	at string
}

func (s movedSource) Backlog(_ context.Context, after source.Position, _ int) (source.Backlog, error) {
	if string(after) != s.at {
		return source.Backlog{}, source.ErrRewound
	}
	return source.Backlog{Changes: 7}, nil
}

func TestABatchMadeDuringStatusIsNoRestore(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, site.Engines{Source: func(o source.Options) (source.Source, error) { return postgres.New(o) }}, "", "all:")
	latest, err := h.Hub.Head(t.Context())
	require.NoError(t, err)
	backlogAt := func(position string) (source.Backlog, error) {
		moved := hub.New(h.Store, movedSource{at: position}, nil, hub.DefaultLimits)
		return moved.Backlog(t.Context(), store.Head{Position: []byte("stale")}, 10)
	}

	backlog, err := backlogAt(string(latest.Position))
	require.NoError(t, err)
	assert.EqualValues(t, 7, backlog.Changes)

	_, err = backlogAt("restored")
	assert.ErrorIs(t, err, source.ErrRewound)
}
