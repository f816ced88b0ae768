package store_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func open(t *testing.T) (*store.Store, *testenv.DB) {
	t.Parallel()
	db := testenv.Postgres(t)
	s, err := store.New(db.URL)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s, db
}

func revision(hub string, number int, entities ...string) store.SaveInput {
	r := store.SaveInput{Revision: store.Revision{Number: number, Definitions: config.Definitions{Hub: &config.Hub{Name: hub}}}}
	if number == 1 {
		r.Origin = source.Position("origin")
	}
	for _, name := range entities {
		r.Entities = append(r.Entities, source.Entity{Entity: config.Entity{Name: name}, Schema: wire.Schema{Entity: name}.Identified()})
	}
	return r
}

func TestOfEditorsWhoStartFromOneRevisionOneWins(t *testing.T) {
	s, _ := open(t)
	require.NoError(t, s.Migrate(t.Context()))
	site := store.Site{Store: s, Name: "edu"}
	for number := 1; number <= 3; number++ {
		var editors sync.WaitGroup
		var outcomes [4]error
		for i := range outcomes {
			editors.Go(func() { outcomes[i] = site.Revisions().Save(t.Context(), revision("edu", number, fmt.Sprint("by", i))) })
		}
		editors.Wait()
		saved, err := site.Revisions().Latest(t.Context())
		require.NoError(t, err)
		require.Equal(t, number, saved.Number)
		for i, err := range outcomes {
			won := saved.Entities[0].Name == fmt.Sprint("by", i)
			require.True(t, won && err == nil || !won && errors.Is(err, store.ErrConflict), "editor %d: %v", i, err)
		}
	}
}

func TestAnEntityThatReturnsStartsAnEpochOnlyIfItsKeysAreLost(t *testing.T) {
	s, db := open(t)
	require.NoError(t, s.Migrate(t.Context()))
	site := store.Site{Store: s, Name: "edu"}
	epochAfter := func(r store.SaveInput) string {
		require.NoError(t, site.Revisions().Save(t.Context(), r))
		head, err := site.Log().Head(t.Context())
		require.NoError(t, err)
		return head.Epoch
	}
	first := epochAfter(revision("edu", 1, "pupil", "room"))
	require.Equal(t, first, epochAfter(revision("edu", 2, "room")))
	require.Equal(t, first, epochAfter(revision("edu", 3, "pupil", "room")))
	replaced := revision("edu", 4, "pupil", "room")
	replaced.Replaced = []string{"room"}
	require.Equal(t, first, epochAfter(replaced))

	epochAfter(revision("edu", 5, "room"))
	db.Exec(`DELETE FROM tidings_store.removed_entity`) // as store format 5 left it
	removed, err := site.Entities().Removed(t.Context())
	require.NoError(t, err)
	require.Equal(t, map[string]bool{"pupil": false}, removed)
	require.NotEqual(t, first, epochAfter(revision("edu", 6, "pupil", "room")))
}

func TestTheStoreGoesWithItsLastSite(t *testing.T) {
	s, db := open(t)
	require.NoError(t, s.Migrate(t.Context()))
	one, other := store.Site{Store: s, Name: "one"}, store.Site{Store: s, Name: "other"}
	require.NoError(t, one.Revisions().Save(t.Context(), revision("one", 1, "pupil")))
	require.NoError(t, other.Revisions().Save(t.Context(), revision("other", 1, "pupil")))

	require.NoError(t, one.Remove(t.Context()))
	_, err := one.Log().Head(t.Context())
	require.ErrorIs(t, err, store.ErrNotApplied)
	ids, err := other.Entities().IDs(t.Context())
	require.NoError(t, err)
	require.Contains(t, ids, "pupil")

	require.NoError(t, other.Remove(t.Context()))
	require.Empty(t, db.Text("SELECT nspname FROM pg_namespace WHERE nspname = 'tidings_store'"))
}

func TestRevisionsAreDatedInOrderWhateverTheClockSays(t *testing.T) {
	s, _ := open(t)
	require.NoError(t, s.Migrate(t.Context()))
	site, last := store.Site{Store: s, Name: "edu"}, time.Now().AddDate(1, 0, 0).Truncate(time.Second)
	first := revision("edu", 1, "pupil")
	first.After = last
	for _, r := range []store.SaveInput{first, revision("edu", 2, "pupil")} {
		require.NoError(t, site.Revisions().Save(t.Context(), r))
		stamp, err := site.Revisions().Stamp(t.Context(), r.Number)
		require.NoError(t, err)
		require.True(t, stamp.AppliedAt.After(last))
		last = stamp.AppliedAt
	}
}
