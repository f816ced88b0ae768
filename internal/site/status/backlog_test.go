package status

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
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
	stale := store.Head{Position: []byte("2")}
	latest := func(context.Context) (store.Head, error) { return store.Head{Position: []byte("3")}, nil }

	backlog, err := backlogSince(t.Context(), movedSource{at: "3"}, stale, latest)
	require.NoError(t, err)
	assert.EqualValues(t, 7, backlog.Changes)

	_, err = backlogSince(t.Context(), movedSource{at: "1"}, stale, latest)
	assert.ErrorIs(t, err, source.ErrRewound)
}
