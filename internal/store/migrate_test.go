package store_test

import (
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/schema"
)

func TestMigrationMayBeRacedAndRefusesANewerFormat(t *testing.T) {
	s, db := open(t)
	defs := revision("edu", 1).Definitions
	require.NoError(t, s.MayMigrate(t.Context()))
	_, err := s.FindSite(t.Context(), defs)
	require.ErrorIs(t, err, store.ErrNotApplied)
	require.Empty(t, db.Text("SELECT nspname FROM pg_namespace WHERE nspname = 'tidings_store'"))

	var racers sync.WaitGroup
	for range 3 {
		racers.Go(func() { assert.NoError(t, s.Migrate(t.Context())) })
	}
	racers.Wait()
	left, err := s.Plan(t.Context())
	require.NoError(t, err)
	require.Empty(t, left)

	db.Exec("UPDATE tidings_store.format SET version = version + 1")
	require.ErrorIs(t, s.Migrate(t.Context()), store.ErrTooNew)
	_, err = s.FindSite(t.Context(), defs)
	require.ErrorIs(t, err, store.ErrTooNew)
}

func TestAnAdministratorMayRunThePlannedMigration(t *testing.T) {
	s, db := open(t)
	scripts, err := s.Plan(t.Context())
	require.NoError(t, err)
	for _, script := range scripts {
		db.Exec(script)
	}
	require.NoError(t, store.Site{Store: s, Name: "edu"}.Revisions().Save(t.Context(), revision("edu", 1, "pupil")))
	_, err = s.FindSite(t.Context(), revision("edu", 1).Definitions)
	require.NoError(t, err)
}

func TestAStoreFromBeforeTheFirstReleaseIsRefused(t *testing.T) {
	s, db := open(t)
	db.Exec(`CREATE SCHEMA tidings_store; CREATE TABLE tidings_store.format AS SELECT 4 AS version`)
	require.ErrorIs(t, s.Migrate(t.Context()), store.ErrUnreleasedFormat)
	_, err := s.FindSite(t.Context(), revision("edu", 1).Definitions)
	require.ErrorIs(t, err, store.ErrUnreleasedFormat)
	require.Equal(t, "4", db.Text("SELECT version FROM tidings_store.format"))
}

func TestAStoreOfEachReleasedFormatKeepsItsRows(t *testing.T) {
	migrations, err := fs.Glob(schema.Store, "store/*.sql")
	require.NoError(t, err)
	for last, name := range migrations[:len(migrations)-1] {
		t.Run(name, func(t *testing.T) {
			s, db := open(t)
			scripts, err := s.Plan(t.Context())
			require.NoError(t, err)
			db.Exec(strings.Join(scripts[:last+1], ";\n") + `;
				INSERT INTO tidings_store.site (name, uid, revision, subscribers) VALUES ('edu', 'u', 1, '{}');
				INSERT INTO tidings_store.revision (site, number, author, body) VALUES ('edu', 1, 'a', '{}');
				INSERT INTO tidings_store.hub (site, epoch, head) VALUES ('edu', 'old', 7);
				INSERT INTO tidings_store.batch (hub, number, id, position) VALUES (1, 7, 'seventh', 'here')`)
			require.ErrorIs(t, s.CheckFormat(t.Context()), store.ErrTooOld)
			site, err := s.FindSite(t.Context(), revision("edu", 1).Definitions)
			require.NoError(t, err)
			sites, err := s.Sites(t.Context())
			require.NoError(t, err)
			require.Equal(t, []store.Site{site}, sites)
			rev, err := site.Revisions().Latest(t.Context())
			require.NoError(t, err)
			require.Equal(t, 1, rev.Number)

			require.NoError(t, s.Migrate(t.Context()))
			require.NoError(t, s.CheckFormat(t.Context()))
			head, err := site.Log().Head(t.Context())
			require.NoError(t, err)
			require.Equal(t, "old 7 seventh here", fmt.Sprintf("%s %d %s %s", head.Epoch, head.Batch, head.BatchID, head.Position))
		})
	}
}

func TestATrialOfTheMigrationEndsAtASlowStatement(t *testing.T) {
	s, db := open(t)
	scripts, err := s.Plan(t.Context())
	require.NoError(t, err)
	db.Exec(scripts[0])
	db.Session().Exec(`BEGIN; LOCK tidings_store.record IN ACCESS SHARE MODE`)
	require.NoError(t, s.MayMigrate(t.Context()))
	require.ErrorIs(t, s.CheckFormat(t.Context()), store.ErrTooOld)
}
