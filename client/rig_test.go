package client_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/postgres"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var engines = site.Engines{Source: func(o source.Options) (source.Source, error) { return postgres.New(o) }}

// bothWays runs a test with topics in the clear, and sealed.
func bothWays(t *testing.T, test func(*testing.T, *feedtest.Hub)) {
	t.Parallel()
	for name, secret := range map[string]string{"clear": "", "sealed": feedtest.Secret} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, feedtest.New(t, engines, secret, "d07: scope: 5101/07"))
		})
	}
}

// pupils inserts ids from first to last into one school of a district.
func pupils(first, last int, district string) string {
	return fmt.Sprintf(`INSERT INTO pupil SELECT i, '5101', '%s', '101', 'Plainname', '555' FROM generate_series(%d, %d) i;`,
		district, first, last)
}

// follower drives a stream that never reads the feed just because time has passed.
type follower struct {
	t       *testing.T
	hub     *feedtest.Hub
	stream  *client.Stream
	cursor  string
	joined  atomic.Int64
	skipped atomic.Int64
}

func follow(t *testing.T, h *feedtest.Hub, grant string) *follower {
	f := &follower{t: t, hub: h}
	var err error
	f.stream, err = client.Open(t.Context(), client.Options{
		Feed: h.As(grant), Broker: h.Broker, Recheck: time.Hour,
		OnSkipped: func() { f.skipped.Add(1) },
		OnBroker: func(err error) {
			if err == nil {
				f.joined.Add(1)
			}
		},
	})
	require.NoError(t, err)
	t.Cleanup(f.stream.Close)
	f.settle(1)
	return f
}

// settle waits for the nth subscription, and catches up.
func (f *follower) settle(n int64) {
	testenv.Until(f.t, "the subscription", func() bool { return f.joined.Load() >= n })
	require.Empty(f.t, f.next(0))
}

// next returns the keys of one delivery.
func (f *follower) next(patience time.Duration) (keys []string) {
	f.t.Helper()
	ctx, stop := context.WithTimeout(f.t.Context(), time.Minute)
	defer stop()
	d, err := f.stream.Next(ctx, f.cursor, patience)
	require.NoError(f.t, err)
	f.cursor = d.Cursor
	return keysOf(d.Messages)
}

// expect requires exactly these ids next, and returns how many requests to the feed that took.
func (f *follower) expect(first, last int) int64 {
	f.t.Helper()
	before := f.hub.Requests.Load()
	var want, got []string
	for id := first; id <= last; id++ {
		want = append(want, fmt.Sprint(id))
	}
	for len(got) < len(want) {
		got = append(got, f.next(time.Hour)...)
	}
	require.Equal(f.t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
	return f.hub.Requests.Load() - before
}

func keysOf(messages []wire.Message) (keys []string) {
	for _, m := range messages {
		for _, e := range m.Entries {
			keys = append(keys, e.Key[0])
		}
	}
	return keys
}
