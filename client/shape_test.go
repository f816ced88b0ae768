package client_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/testing/feedtest"
)

func TestAConsumerLearnsOfAShapeBeforeItsFirstRecord(t *testing.T) {
	bothWays(t, func(t *testing.T, h *feedtest.Hub) {
		h.Commit(pupils(1, 2, "07"))
		var mu sync.Mutex
		var calls []string
		note := func(format string, args ...any) {
			mu.Lock()
			defer mu.Unlock()
			calls = append(calls, fmt.Sprintf(format, args...))
		}
		consumer := &client.Consumer{Options: client.Options{Feed: h.As("d07"), Broker: h.Broker}}
		consumer.Handle(client.AllEntities, func(_ context.Context, c client.Change) error {
			note("%s", c.Entity)
			return nil
		})
		expect := func(want ...string) {
			t.Helper()
			require.NoError(t, consumer.Await(t.Context()))
			mu.Lock()
			defer mu.Unlock()
			assert.Equal(t, want, calls)
			calls = nil
		}
		refusal := errors.New("not yet")
		consumer.OnShape = func(context.Context, wire.Schema) error { return refusal }
		require.ErrorIs(t, consumer.Run(t.Context()), refusal)

		consumer.OnShape = func(_ context.Context, s wire.Schema) error {
			note("%s has %d columns", s.Entity, len(s.Columns))
			return nil
		}
		stop := run(t, consumer)
		expect("pupil has 6 columns", "pupil", "pupil")

		h.DB.Exec(`ALTER TABLE room DROP name; INSERT INTO room VALUES (1, '5101', '07')`)
		h.Entities = []string{"room: {table: room, scope: [city, district]}"}
		h.Apply()
		h.Send(h.Commit("")...)
		expect("room has 3 columns", "room")

		h.DB.Exec(`ALTER TABLE room ADD seats int`)
		h.Entities = []string{"room: {table: room, scope: [city, district], columns: [city, district, seats]}"}
		h.Apply()
		h.Send(h.Commit("")...)
		expect("room has 4 columns", "room")

		stop()
		h.Commit(`UPDATE room SET seats = 30`)
		run(t, consumer)
		expect("room has 4 columns", "room")
	})
}
