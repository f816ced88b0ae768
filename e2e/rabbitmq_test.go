//go:build unix

package e2e

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// pageCounter tells a delivery that came from the feed from one that came from the broker.
type pageCounter struct {
	client.Feed
	pages atomic.Int64
}

func (f *pageCounter) Page(ctx context.Context, q wire.Query) (wire.Page, error) {
	f.pages.Add(1)
	return f.Feed.Page(ctx, q)
}

func TestRabbitMQCarriesMessagesAndMarkers(t *testing.T) {
	t.Parallel()
	rabbit, err := localserver.StartRabbitMQ(t.Context(), localserver.Options{})
	testenv.Own(t, rabbit, err)
	p := newPair(t, seatTable, strings.Replace(seatHub, "{table: seat}", "{table: seat, scope: [who]}", 1)+seatCopy,
		testsite.Broker(rabbit.URL()))
	p.Must("check")
	heard := p.Listen("seat/Ada/#")
	p.Up()
	p.source.Exec(`INSERT INTO seat VALUES (1, 'Ada')`)
	p.Wait()
	require.Equal(t, "1|Ada", p.target.Text(seats))
	testenv.Until(t, "a message", func() bool {
		return slices.ContainsFunc(heard.Packets(), func(m testsite.Packet) bool { return m.Topic == "seat/Ada" })
	})

	feed := &pageCounter{Feed: client.HTTPFeed{URL: p.URL, Token: token}}
	stream, err := client.Open(t.Context(),
		client.Options{Feed: feed, Broker: &client.Broker{URL: string(rabbit.URL())}, Recheck: time.Hour})
	require.NoError(t, err)
	defer stream.Close()
	cursor := ""
	testenv.Until(t, "a delivery without the feed", func() bool {
		p.source.Exec(`UPDATE seat SET id = id + 1`)
		before := feed.pages.Load()
		d, err := stream.Next(t.Context(), cursor, 10*time.Second)
		require.NoError(t, err)
		cursor = d.Cursor
		return len(d.Messages) > 0 && feed.pages.Load() == before
	})
	p.Wait()
	require.Equal(t, p.source.Text(seats), p.target.Text(seats))
}
