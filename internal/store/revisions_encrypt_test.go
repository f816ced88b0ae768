package store_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// machine returns the site edu as a machine with a key of its own sees it.
func machine(t *testing.T, db *testenv.DB) store.Site {
	s, err := store.New(db.URL)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	s.KeyFile = filepath.Join(t.TempDir(), "key")
	return store.Site{Store: s, Name: "edu"}
}

func TestMigrationEncryptsTheRevisionsOfEverySite(t *testing.T) {
	s, db := open(t)
	scripts, err := s.Plan(t.Context())
	require.NoError(t, err)
	db.Exec(scripts[0] + `;
		INSERT INTO tidings_store.site (name, uid, revision, subscribers) VALUES ('edu', 'u', 2, '{}'), ('abandoned', 'v', 2, '{}');
		INSERT INTO tidings_store.revision (site, number, author, body)
		SELECT name, n, 'a', format('{"hub": {"name": "%s", "source": "postgres://u:hunter-%s@db/x"},
			"shapes": [{"name": "kid", "query": "hunter-", "description": "hunter-",
				"watch": [{"table": "t", "keys": "hunter-"}]}]}', name, n)
		FROM tidings_store.site, generate_series(1, 2) n`)
	require.NoError(t, s.Migrate(t.Context()))

	require.NotContains(t, db.Text(`SELECT body FROM tidings_store.revision`), "hunter-")
	db.Exec(`CHECKPOINT`)
	require.Equal(t, "0", db.Text(`SELECT position('hunter-' IN pg_read_binary_file(pg_relation_filepath('tidings_store.revision')))`))
	for _, name := range []string{"edu", "abandoned"} {
		defs, err := store.Site{Store: s, Name: name}.Revisions().Definitions(t.Context(), 1)
		require.NoError(t, err)
		require.Equal(t, "postgres://u:hunter-1@db/x", string(defs.Hub.Source))
	}
}

func TestAMachineWithoutTheKeySavesForTheOthersToo(t *testing.T) {
	_, db := open(t)
	first, second := machine(t, db), machine(t, db)
	require.NoError(t, first.Migrate(t.Context()))
	require.NoError(t, first.Revisions().Save(t.Context(), revision("edu", 1, "pupil")))

	outline, err := second.Revisions().Latest(t.Context())
	require.ErrorIs(t, err, store.ErrNoKey)
	require.ErrorContains(t, err, second.KeyFile)
	require.True(t, outline.Locked)
	require.Equal(t, 1, outline.Number)
	require.Equal(t, "pupil", outline.Entities[0].Name)

	next := revision("edu", 2, "pupil")
	next.Hub.Sealed = &config.Sealed{Secret: "sealing"}
	require.NoError(t, second.Revisions().Save(t.Context(), next))
	for _, site := range []store.Site{first, second} {
		saved, err := site.Revisions().Latest(t.Context())
		require.NoError(t, err)
		require.Equal(t, next.Hub, saved.Hub)
	}

	_, err = second.Revisions().ForgetOtherKeys(t.Context())
	require.NoError(t, err)
	require.NoError(t, second.Revisions().Save(t.Context(), revision("edu", 3, "pupil")))
	for _, number := range []int64{2, 3} {
		_, err = first.Revisions().Definitions(t.Context(), number)
		require.ErrorIs(t, err, store.ErrNoKey)
		_, err = second.Revisions().Definitions(t.Context(), number)
		require.NoError(t, err)
	}
}
