package hub_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/store"
)

// replaceEntities saves a revision with these entities, and queues a resync of each.
func (r *rig) replaceEntities(defs ...config.Entity) {
	latest, err := r.site.Revisions().Latest(ctx)
	require.NoError(r.t, err)
	next := store.SaveInput{Revision: store.Revision{Number: latest.Number + 1, Definitions: latest.Definitions}}
	for _, def := range defs {
		e, err := r.source.Describe(ctx, def)
		require.NoError(r.t, err)
		next.Entities = append(next.Entities, e)
	}
	require.NoError(r.t, r.source.Install(ctx, next.Entities))
	next.Resync = next.Entities
	require.NoError(r.t, r.site.Revisions().Save(ctx, next))
}

// liveKeys returns the keys that a consumer of all messages holds, with their parts joined by "/".
func (r *rig) liveKeys(entity string) (keys []string) {
	for _, m := range r.messages() {
		for _, e := range m.Entries {
			if m.Entity != entity {
				continue
			}
			key := strings.Join(e.Key, "/")
			keys = slices.DeleteFunc(keys, func(held string) bool { return held == key })
			if !e.Op.Removes() {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func TestAChangedKeyRemovesTheOldRecordsWithinTheEpoch(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, `
		CREATE TABLE room (id int PRIMARY KEY, name text, door text);
		INSERT INTO room VALUES (1, 'a', '02'), (2, 'b', '3'), (3, 'c', 'x'), (4, 'd', '1')`, rooms)
	epoch := r.head().Epoch
	for _, step := range []struct {
		ddl       string
		key, want []string
	}{
		{ddl: `ALTER TABLE room ALTER id TYPE bigint`, key: []string{"id"}, want: []string{"1", "2", "3", "4"}},
		{key: []string{"id", "name"}, want: []string{"1/a", "2/b", "3/c", "4/d"}},
		{key: []string{"door"}, want: []string{"02", "3", "x", "1"}},
		{
			ddl: `ALTER TABLE room ALTER door TYPE int USING replace(door, 'x', '9')::int`,
			key: []string{"door"}, want: []string{"2", "3", "9", "1"},
		},
		{key: []string{"id"}, want: []string{"1", "2", "3", "4"}},
	} {
		if step.ddl != "" {
			r.db.Exec(step.ddl)
		}
		r.replaceEntities(config.Entity{Name: "room", Table: "room", Key: step.key})
		r.drain()
		require.ElementsMatch(t, step.want, r.liveKeys("room"), step)
		require.Equal(t, epoch, r.head().Epoch)
	}
	r.converged("room")
}

func TestARowChangesItsKeyInOneBatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, hub.Limits{Changes: 4, Deferred: 2, Bytes: 1 << 20, FanOut: 12, Waiting: 3}, `
		CREATE TABLE room (id int PRIMARY KEY, name text);
		INSERT INTO room SELECT n, 'r' || n FROM generate_series(1, 5) n`, rooms)
	r.replaceEntities(config.Entity{Name: "room", Table: "room", Key: []string{"name"}})
	for complete := false; !complete; {
		complete = r.batch().Complete
		require.Len(t, r.liveKeys("room"), 5)
	}
	require.ElementsMatch(t, []string{"r1", "r2", "r3", "r4", "r5"}, r.liveKeys("room"))
}

func TestAnEntityThatReturnsRemovesWhatItsTableHasLost(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools+`INSERT INTO room VALUES (1, 'secret'), (2, 'secret'), (3, 'secret')`, pupils, rooms)
	epoch := r.head().Epoch
	r.replaceEntities(pupils)
	require.Empty(t, r.storeDB.Text(`SELECT key FROM tidings_store.record WHERE data IS NOT NULL`))
	r.db.Exec(`DELETE FROM room WHERE id = 2; INSERT INTO room VALUES (4, 'new')`)
	r.replaceEntities(pupils, rooms)

	ids, err := r.site.Entities().IDs(ctx)
	require.NoError(t, err)
	loaded := func() (records []*store.Record) {
		require.NoError(t, r.site.View(ctx, func(v *store.View) (err error) {
			records, _, err = v.Records(ctx, ids["room"], wire.Scope(""), false, nil, -1, store.Budget{Entries: 10, Bytes: 1 << 20})
			return err
		}))
		return records
	}
	require.Empty(t, loaded(), "a load sends no blank record")
	r.drain()
	require.Len(t, loaded(), 3)
	r.converged("room")
	require.Equal(t, epoch, r.head().Epoch)
}

func TestARecordThatKeepsItsShapeIsNotPublishedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, `CREATE TABLE room (id int PRIMARY KEY, name varchar(5)); INSERT INTO room VALUES (1, 'a'), (2, 'b')`, rooms)
	r.db.Exec(`ALTER TABLE room ALTER name TYPE varchar(9)`)
	rev, err := r.site.Revisions().Latest(ctx)
	require.NoError(t, err)
	e, err := r.source.Describe(ctx, rooms)
	require.NoError(t, err)
	e.KeptShape = rev.Entities[0].Schema.ID
	rev.Number++
	rev.Entities[0] = e
	require.NoError(t, r.site.Revisions().Save(ctx, store.SaveInput{Revision: rev, Resync: rev.Entities}))
	require.Equal(t, []string{"update room 2"}, r.after(`UPDATE room SET name = 'very long' WHERE id = 2`))
}

func TestAStampsResyncWaitsUntilItsEntityHasEvolved(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools+`INSERT INTO room VALUES (1, 'a')`, config.Entity{Name: "room", Table: "room", Evolve: true})
	r.db.Exec(`ALTER TABLE room ADD seed float DEFAULT random()`)
	require.NoError(t, r.Look(ctx))
	require.True(t, r.entityState("room").Loading)
	require.False(t, r.head().HasPending, "the table would be read under the old shape")

	due, err := r.site.Entities().Unfollowed(ctx)
	require.NoError(t, err)
	require.NoError(t, r.site.Entities().SetFollowed(ctx, r.head().Revision, due))
	require.True(t, r.head().HasPending)
}
