package feed_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/testing/feedtest"
)

// notices emits the numbers from first to last into district 07, and as many into another.
func notices(first, last int) string {
	return fmt.Sprintf(`SELECT tidings.emit('notice', d, json_build_object('n', i))
		FROM generate_series(%d, %d) i, unnest('{5101/07,5101/08}'::text[]) d ORDER BY i;`, first, last)
}

// readEvents reads small pages until the feed has caught up or refuses the cursor.
func readEvents(t *testing.T, f client.Feed, cursor string) (numbers []int, next string, gone bool) {
	t.Helper()
	for {
		p, err := f.Page(t.Context(), wire.Query{Cursor: cursor, Limit: 2})
		if errors.Is(err, wire.ErrGone) {
			return numbers, cursor, true
		}
		require.NoError(t, err)
		numbers = append(numbers, numbersOf(t, p)...)
		cursor = p.Cursor
		if p.CaughtUp {
			return numbers, cursor, false
		}
	}
}

func numbersOf(t *testing.T, p wire.Page) (numbers []int) {
	for _, payload := range p.Messages {
		m, err := wire.ParseMessage(payload)
		require.NoError(t, err)
		for _, e := range m.Entries {
			var data struct {
				N int `json:"n"`
			}
			require.NoError(t, json.Unmarshal(e.Data, &data))
			if e.Op == wire.Event {
				numbers = append(numbers, data.N)
			}
		}
	}
	return numbers
}

func hubWithNotices(t *testing.T) (h *feedtest.Hub, cursor string) {
	h = feedtest.New(t, engines, "")
	h.Entities = []string{"notice: {events: true, expire: 1h}"}
	h.Grants = []string{"far: scope: 5101/07, entities: [notice, pupil]"}
	h.Apply()
	h.Commit(pupils(1, 3, "07") + notices(0, 0))
	numbers, cursor, _ := readEvents(t, h.As("far"), "")
	require.Empty(t, numbers)
	return h, cursor
}

func TestAReloadKeepsTheReadersPlaceAmongEvents(t *testing.T) {
	t.Parallel()
	h, cursor := hubWithNotices(t)
	far := h.As("far")
	for name, change := range map[string]func(){
		"a wider grant": func() { h.Grants = []string{"far: scope: 5101/07"} },
		"a new epoch":   func() { h.DB.Exec("UPDATE tidings_store.hub SET epoch = 'other', log_from = head, horizon = head") },
	} {
		h.Commit(notices(1, 3))
		change()
		h.Apply()
		h.Commit(notices(4, 5))
		_, err := h.Hub.Prune(t.Context(), time.Now())
		require.NoError(t, err)

		numbers, _, gone := readEvents(t, far, wire.Reload(cursor))
		require.False(t, gone, name)
		require.Equal(t, []int{1, 2, 3, 4, 5}, numbers, name)

		first := page(t, far, wire.Query{Cursor: wire.Reload(cursor), Limit: 2})
		numbers, _, _ = readEvents(t, far, wire.Reload(first.Cursor))
		require.Equal(t, []int{3, 4, 5}, numbers, "a reload during a reload, after %s", name)

		numbers, cursor, gone = readEvents(t, far, cursor)
		require.True(t, gone, name)
		require.Equal(t, []int{1, 2, 3, 4, 5}, numbers, "they come before the refusal, after %s", name)

		h.Commit(notices(6, 6))
		answer := get(t, h.URL+"/v1/feed?reload=true&cursor="+cursor, far.Token)
		require.Equal(t, http.StatusOK, answer.status)
		var reloaded wire.Page
		require.NoError(t, json.Unmarshal(answer.body, &reloaded))
		require.Equal(t, []int{6}, numbersOf(t, reloaded), name)
		numbers, cursor, _ = readEvents(t, far, reloaded.Cursor)
		require.Empty(t, numbers, name)
	}
}

func TestACursorOfALostHistoryGetsTheEventsSinceTheFork(t *testing.T) {
	t.Parallel()
	h, cursor := hubWithNotices(t)
	h.Commit(notices(1, 1))
	h.Commit("")
	_, cursor, _ = readEvents(t, h.As("far"), cursor)
	h.DB.Exec(`
		UPDATE tidings_store.hub SET head = head - 1;
		DELETE FROM tidings_store.batch WHERE number > (SELECT head FROM tidings_store.hub)`)
	h.Commit("") // finds the store restored
	h.Commit(notices(2, 2))
	numbers, _, _ := readEvents(t, h.As("far"), wire.Reload(cursor))
	require.Equal(t, []int{2}, numbers)
}
