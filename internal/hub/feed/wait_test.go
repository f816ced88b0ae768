package feed_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/hub/feed"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

type polled struct {
	page wire.Page
	err  error
}

// poll starts a long poll at the head, and returns once it waits.
func poll(t *testing.T, whole feed.Feed, f client.Feed, scope wire.Scope) <-chan polled {
	q := wire.Query{View: wire.View{Scope: scope}}
	q.Cursor, q.Wait = page(t, f, q).Cursor, feed.MaxWait
	result := make(chan polled, 1)
	go func() {
		p, err := f.Page(t.Context(), q)
		result <- polled{p, err}
	}()
	testenv.Until(t, "the wait", func() bool { return whole.WaitChannel(scope) != nil })
	return result
}

func TestABatchWakesOnlyItsScopes(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "city: scope: '5101'")
	city := poll(t, h.Feed, h.As("city"), "5101")
	d07 := poll(t, h.Feed, h.As("city"), "5101/07")
	d08 := poll(t, h.Feed, h.As("city"), "5101/08")
	asleep := h.Feed.WaitChannel("5101/08")
	h.Commit(pupils(1, 1, "07"))
	assert.Equal(t, []string{"insert 1"}, entries(t, (<-city).page))
	assert.Equal(t, []string{"insert 1"}, entries(t, (<-d07).page))
	assert.Equal(t, asleep, h.Feed.WaitChannel("5101/08"), "it has not been woken")
	h.Commit(pupils(2, 2, "08"))
	assert.Equal(t, []string{"insert 2"}, entries(t, (<-d08).page))
}

func TestALongPollSeesAnotherProcess(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "")
	other := feed.New(h.Store, hub.New(h.Store, h.Source, nil, hub.DefaultLimits))
	result := poll(t, other, other, "5101")
	h.Commit(pupils(1, 1, "07"))
	assert.Equal(t, []string{"insert 1"}, entries(t, (<-result).page))
}

func TestRevokingEndsALongPoll(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	result := poll(t, h.Feed, h.As("d07"), "5101/07")
	h.Grants = nil
	h.Apply()
	assert.ErrorIs(t, (<-result).err, wire.ErrUnauthorized)
}

func TestIdleConsumersDoNotReadTheLog(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "city: scope: '5101'")
	h.Commit(pupils(1, 1, "00"))
	var queries []wire.Query
	var tips []string
	for district := range 20 {
		q := wire.Query{View: wire.View{Scope: wire.NewScope("5101", fmt.Sprintf("%02d", district))}}
		p := page(t, h.As("city"), q)
		q.Cursor, q.Wait = p.Cursor, time.Millisecond
		queries, tips = append(queries, q), append(tips, p.Tip)
	}
	require.NotEmpty(t, tips[0])
	h.Commit(pupils(2, 2, "99"))
	head := page(t, h.As("city"), wire.Query{}).Cursor

	h.DB.Exec(`ALTER TABLE tidings_store.tip RENAME TO away`) // which every read of a page needs
	_, err := h.As("city").Page(t.Context(), wire.Query{})
	require.Error(t, err)
	for i, q := range queries {
		p := page(t, h.As("city"), q)
		assert.Equal(t, []any{true, head, tips[i]}, []any{p.CaughtUp, p.Cursor, p.Tip})
	}
}

func TestALongPollIsNotBehindForOtherEntities(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	runHub(t, h)
	q := wire.Query{View: wire.View{Entities: []string{"class"}}}
	q.Cursor, q.Wait, q.Report.Consumer = page(t, h.As("d07"), q).Cursor, feed.MaxWait, "timetable"
	result := make(chan error, 1)
	go func() {
		_, err := h.As("d07").Page(t.Context(), q)
		result <- err
	}()
	testenv.Until(t, "the wait", func() bool { return h.Feed.WaitChannel("5101/07") != nil })
	h.Commit(pupils(1, 1, "07"))
	testenv.Until(t, "the consumer is up to date", func() bool {
		consumers, err := status.ReadConsumers(t.Context(), h.Site)
		require.NoError(t, err)
		return consumers[0].State == status.UpToDate
	})
	assert.Empty(t, result, "it still waits")
}
