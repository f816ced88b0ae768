package client_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/internal/testing/feedtest"
)

func TestAConsumerThatLoadsAfreshSkipsNoEvent(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "")
	h.Entities, h.Grants = []string{"notice: {events: true}"}, []string{"far: entities: [notice, pupil]"}
	h.Apply()
	h.Commit("")
	checkpoint := client.FileCheckpoint(filepath.Join(t.TempDir(), "place"))
	consume := func(entities ...string) (seen []string) {
		consumer := &client.Consumer{Options: client.Options{Feed: h.As("far")}, Checkpoint: checkpoint}
		for _, entity := range entities {
			consumer.Handle(entity, func(_ context.Context, c client.Change) error {
				seen = append(seen, string(c.Data))
				return nil
			})
		}
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		ended := make(chan error)
		go func() { ended <- consumer.Run(ctx) }()
		require.NoError(t, consumer.Await(ctx))
		stop()
		require.ErrorIs(t, <-ended, context.Canceled)
		return seen
	}
	emit := func(n int) string {
		payload := fmt.Sprintf(`{"n":%d}`, n)
		h.Commit("SELECT tidings.emit('notice', 'a', '" + payload + "')")
		return payload
	}
	require.Empty(t, consume("notice"))

	first := emit(1)
	require.Equal(t, []string{first}, consume("notice", "pupil"), "another set of handlers")

	second := emit(2)
	h.Grants = []string{"far: entities: [notice, pupil, class]"}
	h.Apply()
	third := emit(3)
	require.Equal(t, []string{second, third}, consume("notice", "pupil"), "a wider grant")
}
