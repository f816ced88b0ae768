package feed_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/testing/feedtest"
)

func TestPagingInsideABatch(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	f := h.As("d07")
	start := page(t, f, wire.Query{}).Cursor
	h.Commit(pupils(1, 120, "07") + pupils(500, 600, "08"))

	q, seen := wire.Query{Cursor: start, Limit: 1}, map[string]bool{}
	for i := range 3 {
		p := page(t, f, q)
		require.Len(t, p.Messages, 1)
		assert.Equal(t, []bool{i < 2, i == 2, i == 2}, []bool{p.Partial, p.CaughtUp, len(p.Batches) == 1}, "page %d", i)
		for _, e := range entries(t, p) {
			seen[e] = true
		}
		q.Cursor = p.Cursor
	}
	assert.Len(t, seen, 120)

	h.Commit(pupils(121, 240, "07"))
	fetched, err := client.Fetch(t.Context(), f, wire.Query{Cursor: start, Limit: 100})
	require.NoError(t, err)
	assert.Len(t, fetched.Messages, 3, "a delivery ends where a batch does")
}

func TestALoadRunsOnIntoChanges(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	h.Commit(pupils(1, 3, "07"))
	p := page(t, h.As("d07"), wire.Query{Limit: 1})
	require.Equal(t, []string{"insert 1"}, entries(t, p))
	require.True(t, p.Loading)
	h.Commit(`DELETE FROM pupil WHERE id < 3`)
	p = page(t, h.As("d07"), wire.Query{Cursor: p.Cursor})
	assert.ElementsMatch(t, []string{"delete 1", "delete 2", "insert 3"}, entries(t, p))
	assert.True(t, p.CaughtUp && p.Complete && !p.Loading)
}

func TestCursorsOlderThanTheLog(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	h.Commit(pupils(1, 3, "07"))
	old := wire.Query{Cursor: page(t, h.As("d07"), wire.Query{}).Cursor}
	h.Commit(`UPDATE pupil SET name = 'Bo' WHERE id = 1`)
	h.Commit(`UPDATE pupil SET name = 'Cy' WHERE id = 1; DELETE FROM pupil WHERE id = 2`)

	future := time.Now().Add(time.Hour)
	require.NoError(t, h.Store.Log().Expire(t.Context(), future, time.Time{}))
	_, err := h.Store.Log().Prune(t.Context(), 100)
	require.NoError(t, err)
	assert.Equal(t, []string{"update 1", "delete 2"}, entries(t, page(t, h.As("d07"), old)), "what differs, from the records")

	require.NoError(t, h.Store.Log().Expire(t.Context(), future, future))
	_, err = h.As("d07").Page(t.Context(), old)
	assert.ErrorIs(t, err, wire.ErrGone)
}

func TestCursorsOfAnotherHistory(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07", "d08: scope: 5101/08")
	good, err := wire.ParseCursor(page(t, h.As("d07"), wire.Query{}).Cursor)
	require.NoError(t, err)
	for what, change := range map[string]func(*wire.Cursor){
		"epoch":    func(c *wire.Cursor) { c.Epoch += "x" },
		"batch id": func(c *wire.Cursor) { c.BatchID += "x" },
		"future":   func(c *wire.Cursor) { c.Batch++ },
	} {
		c := good
		change(&c)
		_, err := h.As("d07").Page(t.Context(), wire.Query{Cursor: c.String()})
		assert.ErrorIs(t, err, wire.ErrGone, what)
	}
	page(t, h.As("d08"), wire.Query{})
	_, err = h.As("d08").Page(t.Context(), wire.Query{Cursor: good.String()})
	assert.ErrorIs(t, err, wire.ErrGone, "another grant's")
}
