package client_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// cache is an application that keeps pupils' schools.
type cache struct {
	checkpoint client.FileCheckpoint
	failures   atomic.Int64

	mu      sync.Mutex
	records map[string]client.Change
	calls   int
}

func newCache(t *testing.T) *cache {
	return &cache{checkpoint: client.FileCheckpoint(filepath.Join(t.TempDir(), "place")), records: map[string]client.Change{}}
}

func (c *cache) consumer(h *feedtest.Hub, broker *client.Broker) *client.Consumer {
	consumer := &client.Consumer{
		Options: client.Options{Feed: h.As("d07"), Broker: broker}, Checkpoint: c.checkpoint, OnError: func(error) { c.failures.Add(1) },
		Sweep: func(_ context.Context, generation int) error {
			c.mu.Lock()
			defer c.mu.Unlock()
			maps.DeleteFunc(c.records, func(_ string, last client.Change) bool { return last.Generation < generation })
			return nil
		},
	}
	consumer.Handle("pupil", c.handle)
	return consumer
}

func (c *cache) handle(_ context.Context, change client.Change) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls++
	c.records[change.Key[0]] = change
	if change.Removed() {
		delete(c.records, change.Key[0])
	}
	return nil
}

func (c *cache) after(t *testing.T, consumer *client.Consumer) map[string]string {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	require.NoError(t, consumer.Await(ctx))
	c.mu.Lock()
	defer c.mu.Unlock()
	schools := map[string]string{}
	for key, change := range c.records {
		var pupil struct {
			School string `json:"school"`
		}
		require.NoError(t, change.Decode(&pupil))
		schools[key] = pupil.School
	}
	return schools
}

func run(t *testing.T, c *client.Consumer) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- c.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.ErrorIs(t, <-done, context.Canceled)
	})
	t.Cleanup(stop)
	return stop
}

func TestAConsumerLoadsFollowsAndResumes(t *testing.T) {
	bothWays(t, func(t *testing.T, h *feedtest.Hub) {
		h.Commit(pupils(1, 3, "07") + pupils(9, 9, "08"))
		c := newCache(t)
		consumer := c.consumer(h, h.Broker)
		stop := run(t, consumer)
		assert.Equal(t, map[string]string{"1": "101", "2": "101", "3": "101"}, c.after(t, consumer))

		h.Send(h.Commit(`UPDATE pupil SET school = '100' WHERE id = 1; UPDATE pupil SET school = '102' WHERE id = 2;
			UPDATE pupil SET district = '08' WHERE id = 3`)...)
		assert.Equal(t, map[string]string{"1": "100", "2": "102"}, c.after(t, consumer), "a move within the view is no removal")
		h.Send(h.Commit(pupils(10, 10, "08"))...)
		assert.Len(t, c.after(t, consumer), 2, "a neighbour's batch does not hold up Await")

		stop()
		h.Commit(`DELETE FROM pupil WHERE id = 1`)
		c.calls, consumer = 0, c.consumer(h, nil)
		run(t, consumer)
		assert.Equal(t, map[string]string{"2": "102"}, c.after(t, consumer))
		assert.Equal(t, 1, c.calls, "no second load")
	})
}

func TestAConsumerSweepsAfterGone(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: '5101'")
	h.Commit(pupils(1, 1, "07") + pupils(2, 2, "08"))
	c := newCache(t)
	consumer := c.consumer(h, nil)
	run(t, consumer)
	require.Len(t, c.after(t, consumer), 2)
	h.Grants = []string{"d07: scope: 5101/07"}
	h.Apply()
	assert.Equal(t, map[string]string{"1": "101"}, c.after(t, consumer))
}

func TestANewHandlerGetsALoad(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	h.Commit(pupils(1, 1, "07") + `INSERT INTO class VALUES (2, '5101', '07', 'A')`)
	c := newCache(t)
	consumer := c.consumer(h, nil)
	stop := run(t, consumer)
	require.Len(t, c.after(t, consumer), 1)
	stop()
	consumer.Handle("class", c.handle)
	run(t, consumer)
	testenv.Until(t, "both entities", func() bool { return len(c.after(t, consumer)) == 2 })
}

func TestWhatEndsARun(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	h.Commit(pupils(1, 1, "07"))
	c := newCache(t)
	consumer, full := c.consumer(h, nil), errors.New("full")
	consumer.Handle("pupil", func(context.Context, client.Change) error { return full })
	require.ErrorIs(t, consumer.Run(t.Context()), full)

	consumer.Feed = h.As("nobody")
	require.ErrorIs(t, consumer.Run(t.Context()), wire.ErrUnauthorized)

	h.Down.Store(true)
	consumer = c.consumer(h, h.Broker)
	stop := run(t, consumer)
	testenv.Until(t, "a failure", func() bool { return c.failures.Load() > 0 })
	h.Down.Store(false)
	assert.Len(t, c.after(t, consumer), 1, "the change that the handler refused")

	stop()
	require.NoError(t, os.WriteFile(string(c.checkpoint), []byte("{"), 0o600))
	require.ErrorContains(t, consumer.Run(t.Context()), "damaged")
}

func TestEventsPassThrough(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, feedtest.Secret, "d07: scope: 5101/07")
	h.Entities = []string{"notice: {events: true}"}
	h.Apply()
	const emit = `SELECT tidings.emit('notice', '5101/07', '{"school": "said"}');`
	h.Commit(emit)
	for _, past := range []bool{false, true} {
		c := newCache(t)
		consumer := &client.Consumer{Options: client.Options{Feed: h.As("d07"), Broker: h.Broker, View: wire.View{PastEvents: past}}}
		consumer.Handle("notice", c.handle)
		stop := run(t, consumer)
		loaded := len(c.after(t, consumer))
		assert.Equal(t, past, loaded > 0)
		h.Send(h.Commit(emit + emit)...)
		assert.Len(t, c.after(t, consumer), loaded+2)
		stop()
	}
}
