package writer_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// siteStore is a store as a site's subscribers see it.
type siteStore struct {
	writer.Revision
	origin string
	err    error
}

func newStore(site, origin string) *siteStore {
	return &siteStore{Revision: writer.Revision{Site: site}, origin: origin}
}

// open applies a revision with one subscriber, and starts a process for it.
func (s *siteStore) open(t *testing.T, db database, h *hub, def config.Subscriber) *rig {
	s.Subscribers = []config.Subscriber{def}
	s.AppliedAt = time.Unix(subscribers.Add(1), 0)
	return join(t, db, h, def, writer.SiteInfo{ID: s.Site, Origin: s.origin,
		Latest: func(context.Context) (writer.Revision, error) { return s.Revision, s.err },
	})
}

func named(value string) config.Subscriber {
	return config.Subscriber{Name: "copy", Rules: []config.Rule{rule("pupil", "pupil", "id", "name="+value)}}
}

func hubOf(epoch int, records ...record) *hub {
	h := newHub()
	h.epoch = epoch
	h.commit(records...)
	return h
}

func TestNamesakesOfTwoHubsKeepTheirRows(t *testing.T) {
	t.Parallel()
	for _, origin := range []string{"west", "localhost"} {
		t.Run(origin, func(t *testing.T) {
			db := openPostgres(t)
			east := newStore("e", "localhost").open(t, db, hubOf(10, pupil(1, "an", 0)), named("name"))
			east.sync()
			west := newStore("w", origin).open(t, db, hubOf(20, pupil(2, "bo", 0)), named("name"))
			for range 2 { // so that with one address, west's sweep comes after east's new load
				_, err := west.step()
				require.NoError(t, err)
			}
			east.sync()
			west.sync()
			east.expect("pupil", "id,name", "1|an", "2|bo")

			loads := east.state().Generation + west.state().Generation
			east.sync(pupil(1, "", 0).deleted(), pupil(3, "cy", 0))
			west.sync(pupil(2, "bob", 0))
			east.expect("pupil", "id,name", "2|bob", "3|cy")
			require.Equal(t, loads, east.state().Generation+west.state().Generation)
		})
	}
}

func TestASiteWhoseLedgerIsTakenKeepsItsPlace(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	east := newStore("e", "localhost").open(t, db, hubOf(10, pupil(1, "an", 0)), named("name"))
	east.sync()
	place := east.state().Cursor
	newStore("w", "localhost").open(t, db, hubOf(20, pupil(2, "bo", 0)), named("name")).sync()

	require.Equal(t, place, east.state().Cursor, "the next load begins with the events after it")
	require.True(t, east.state().Outdated)
	east.sync()
	east.expect("pupil", "id,name", "1|an", "2|bo")
}

func TestASiteThatLostItsStoreFindsItsLedger(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	newStore("e", "east").open(t, db, hubOf(10, pupil(1, "an", 0)), named("name")).sync()
	newStore("w", "west").open(t, db, hubOf(20, pupil(2, "bo", 0), pupil(3, "cy", 0)), named("name")).sync()
	again := newStore("w2", "west").open(t, db, hubOf(21, pupil(3, "cy", 0)), named("upper(name)"))
	again.sync()
	again.expect("pupil", "id,name", "1|an", "3|CY")
}

func TestALedgerWithoutAHolderIsAdoptedWithoutALoad(t *testing.T) {
	t.Parallel()
	db, h := openPostgres(t), hubOf(10, pupil(1, "an", 0))
	before := newStore("e", "east").open(t, db, h, named("name"))
	before.sync()
	released := before.state()
	released.Owner = nil
	released.Revision = time.Time{}
	state, err := json.Marshal(released)
	require.NoError(t, err)
	db.sql.Exec(fmt.Sprintf(`DELETE FROM tidings_target.checkpoint WHERE subscriber <> 'copy';
		UPDATE tidings_target.checkpoint SET state = '\x%x'`, state))

	newStore("w", "west").open(t, db, hubOf(20, pupil(2, "bo", 0)), named("upper(name)")).sync()
	after := newStore("e", "east").open(t, db, h, named("name"))
	require.NoError(t, after.engine.Claim(ctx, after.state()))
	after.sync()
	require.Equal(t, "e", after.state().Owner.Site)
	require.Equal(t, released.Generation, after.state().Generation)
	after.expect("pupil", "id,name", "1|an", "2|BO")
}

func TestOlderRulesNeverRewriteATarget(t *testing.T) {
	t.Parallel()
	db, h, site := openPostgres(t), hubOf(10, pupil(1, "secret", 0)), newStore("e", "east")
	old := site.open(t, db, h, named("name"))
	old.sync()
	backup := site.Revision
	site.open(t, db, h, named("mask(name, 1, 1)")).sync()
	stalls := func(reason string) {
		t.Helper()
		reload := func() error {
			s, err := old.engine.State(ctx)
			if err != nil {
				return err
			}
			return old.engine.Reload(ctx, s)
		}
		err := reload()
		require.ErrorContains(t, err, reason)
		old.expect("pupil", "id,name", "1|s****t")
	}
	stalls("a later revision has changed or removed copy")
	site.err = errors.New("no connection")
	stalls("until the store can be read: no connection")

	site.Revision = backup
	site.err = nil
	stalls("if the store was restored or replaced, run tidings apply")
	later, err := old.engine.LaterRevision(ctx)
	require.NoError(t, err)
	require.True(t, later.After(backup.AppliedAt))

	replaced := newStore("e2", "east").open(t, db, h, named("mask(name, 1, 1)"))
	require.NoError(t, replaced.engine.Claim(ctx, replaced.state()))
	stalls("if another site runs this subscriber too")

	site.open(t, db, h, named("name")).sync()
	old.expect("pupil", "id,name", "1|secret")
}
