package writer_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/mysql"
	"github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/target/sqlite"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const (
	createKid   = "CREATE TABLE kid (id int PRIMARY KEY, name varchar(20))"
	createBadge = "CREATE TABLE badge (id int PRIMARY KEY, name varchar(20))"
)

var untied = []config.Rule{rule("pupil", "kid", "id", "name"), rule("card", "badge", "id", "name")}

func twoTables(t *testing.T, db database) *rig {
	db.sql.Exec(createKid)
	db.sql.Exec(createBadge)
	r := newRig(t, db, untied...)
	r.follow(pupil(1, "an", 1), card(1, "red", 1))
	return r
}

// followStep is step with all that a follower does for entities that are set aside.
func (r *rig) followStep() (busy bool) {
	s := r.state()
	busy, err := r.step()
	if err == nil && !busy && len(s.CatchingUp()) > 0 {
		busy = true
		_, err = r.engine.CatchUp(ctx, s)
	}
	if err != nil && !errors.Is(err, target.ErrStale) {
		require.NoError(r.t, r.engine.Isolate(ctx, s, err))
	}
	return busy
}

func (r *rig) drain(changes ...record) {
	if len(changes) > 0 {
		r.hub.commit(changes...)
	}
	for steps := 0; r.followStep(); steps++ {
		require.Less(r.t, steps, 500, "the subscriber does not come to rest")
	}
}

func (r *rig) review() {
	if err := r.engine.Review(ctx, r.state()); !errors.Is(err, target.ErrStale) {
		require.NoError(r.t, err)
	}
}

// follow takes the steps that are due, a review, and the steps that this makes due.
func (r *rig) follow(changes ...record) {
	r.drain(changes...)
	r.review()
	r.drain()
}

func entitiesOf(troubles []writer.Trouble) (entities []string) {
	for _, t := range troubles {
		entities = append(entities, t.Entity)
	}
	return entities
}

func (r *rig) expectStalled(reason string, entities ...string) {
	s := r.state()
	require.Equal(r.t, entities, entitiesOf(s.Stalled()))
	require.Contains(r.t, s.Stalled()[0].Reason, reason)
	require.False(r.t, s.Settled())
}

func (r *rig) probe() []string {
	troubles, err := r.engine.Probe(ctx)
	require.NoError(r.t, err)
	return entitiesOf(troubles)
}

func TestATablesTroubleStallsOnlyItsEntity(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) database{
		"postgres": openPostgres,
		"sqlite":   func(t *testing.T) database { return openSQL(t, testenv.SQLite(t), sqlite.New) },
		"mariadb":  func(t *testing.T) database { return openSQL(t, testenv.MariaDB(t), mysql.New) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := twoTables(t, open(t))
			step := r.state().Step
			r.review()
			require.Equal(t, step, r.state().Step, "a review that finds nothing writes nothing")

			r.sql.Exec("ALTER TABLE badge RENAME TO away")
			require.Equal(t, []string{"card"}, r.probe())
			r.review()
			r.expectStalled("no table badge", "card")
			r.follow(pupil(2, "bo", 1), card(2, "blue", 1), card(1, "", 0).deleted())
			r.expect("kid", "id,name", "1|an", "2|bo")
			reached, err := r.engine.Reached(ctx, r.state(), r.hub.head())
			require.NoError(t, err)
			require.False(t, reached)
			r.changeRules(untied...) // another process
			r.sql.Exec("ALTER TABLE away RENAME TO badge")
			r.follow()
			r.expect("badge", "id,name", "2|blue")
			require.True(t, r.state().Settled())

			r.sql.Exec("ALTER TABLE badge RENAME COLUMN name TO other")
			r.drain(pupil(3, "cy", 1), card(3, "green", 1)) // the step finds it before any review
			r.expectStalled("name", "card")
			r.expect("kid", "id,name", "1|an", "2|bo", "3|cy")
			r.sql.Exec("ALTER TABLE badge RENAME COLUMN other TO name")
			r.follow()
			r.expect("badge", "id,name", "2|blue", "3|green")

			r.sql.Exec("DROP TABLE badge")
			r.sql.Exec(createBadge)
			require.Contains(t, r.probe(), "card")
			r.follow()
			r.expect("badge", "id,name", "2|blue", "3|green")
			if name != "sqlite" {
				r.sql.Exec("UPDATE kid SET name = 'untouched' WHERE id = 1")
				r.sql.Exec("TRUNCATE TABLE badge")
				r.follow()
				r.expect("badge", "id,name", "2|blue", "3|green")
				r.expect("kid", "id,name", "1|untouched", "2|bo", "3|cy")
			}
			require.True(t, r.state().Settled())
			require.Empty(t, r.probe())
		})
	}
}

func TestAForeignKeyTiesEntitiesInTrouble(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec(createKid + "; CREATE TABLE badge (id int PRIMARY KEY REFERENCES kid, name text)")
	r := newRig(t, db, untied...)
	r.hub.reshape(schemaOf("club"))
	r.changeRules(append(untied[:2:2], rule("club", "pupil", "id", "name"))...)
	club := pupil(1, "go", 1)
	club.entity = "club"
	r.follow()
	r.sql.Exec("ALTER TABLE kid RENAME TO away")
	r.follow(card(1, "red", 1), pupil(1, "an", 1), club)
	r.expectStalled("it waits for pupil", "card", "pupil")
	r.expect("pupil", "id,name", "1|go")
	r.changeRules(r.engine.Def.Rules...) // a process that has never seen the key
	r.follow()
	r.expectStalled("it waits for pupil", "card", "pupil")
	r.sql.Exec("ALTER TABLE away RENAME TO kid")
	r.follow()
	r.expect("badge", "id,name", "1|red")
	require.Empty(t, r.parked())
}

func TestAFailingWriteStallsOnlyItsEntity(t *testing.T) {
	t.Parallel()
	r := twoTables(t, openPostgres(t))
	r.sql.Exec(`CREATE FUNCTION locked() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE lock_not_available; END $$;
		CREATE TRIGGER locked BEFORE INSERT ON badge EXECUTE FUNCTION locked()`)
	r.follow(pupil(2, "bo", 1), card(2, "blue", 1))
	r.expectStalled("lock_not_available", "card")
	require.Equal(t, []string{"card"}, r.probe())
	r.expect("kid", "id,name", "1|an", "2|bo")
	r.sql.Exec("DROP TRIGGER locked ON badge")
	r.follow()
	r.expect("badge", "id,name", "1|red", "2|blue")
	require.True(t, r.state().Settled())
}

func TestALockedTableIsNamedAsTheReason(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	r := twoTables(t, openSQL(t, db, postgres.New))
	holder := db.Session()
	holder.Exec("BEGIN; LOCK TABLE badge")
	r.review()
	r.drain(pupil(2, "bo", 1), card(2, "blue", 1))
	r.expectStalled("lock timeout", "card")
	r.expect("kid", "id,name", "1|an", "2|bo")
	holder.Exec("ROLLBACK")
	r.follow()
	r.expect("badge", "id,name", "1|red", "2|blue")
}

func TestACreatedTableThatIsDroppedIsLoadedAgainAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, openPostgres(t), copyPupil, with(untied[1], func(r *config.Rule) { r.Create = true }))
	r.follow(pupil(1, "an", 1), card(1, "red", 1))
	r.sql.Exec("DROP TABLE badge; UPDATE pupil SET name = 'untouched'")
	require.Equal(t, []string{"card"}, r.probe())
	r.follow()
	r.expect("badge", "id,name", "1|red")
	r.expect("pupil", "id,name", "1|untouched")
	require.True(t, r.state().Settled())
}

func TestANewShapeThatARuleDoesNotFitStallsOnlyItsEntity(t *testing.T) {
	t.Parallel()
	r := twoTables(t, openPostgres(t))
	nameless := schemaOf("card")
	nameless.Columns = nameless.Columns[:1]
	r.hub.reshape(nameless.Identified())
	r.drain(pupil(2, "bo", 1), card(2, "blue", 1))
	r.expectStalled("name", "card")
	r.expect("kid", "id,name", "1|an", "2|bo")
	r.hub.reshape(schemaOf("card"))
	r.follow(card(2, "blue", 1))
	r.expect("badge", "id,name", "1|red", "2|blue")
	require.Empty(t, r.parked())
}

// forgetful refuses the cursors before a batch, as a hub does whose log is short.
type forgetful struct {
	*hub
	before int64
}

func (f forgetful) Page(ctx context.Context, q wire.Query) (wire.Page, error) {
	if cursor, err := wire.ParseCursor(q.Cursor); err == nil && cursor.Batch < f.before {
		return wire.Page{}, wire.ErrGone
	}
	return f.hub.Page(ctx, q)
}

func TestAnEntityWhoseCursorIsTooOldIsLoadedAndSweptAlone(t *testing.T) {
	t.Parallel()
	r := twoTables(t, openPostgres(t))
	r.sql.Exec("ALTER TABLE badge RENAME TO away; UPDATE kid SET name = 'untouched'")
	r.follow(card(1, "", 0).deleted(), card(2, "blue", 1))
	r.engine = writer.New(r.engine.Def, forgetful{hub: r.hub, before: r.hub.head()}, r.Target)
	r.sql.Exec("ALTER TABLE away RENAME TO badge")
	r.follow()
	r.expect("badge", "id,name", "2|blue")
	r.expect("kid", "id,name", "1|untouched")
	require.True(t, r.state().Settled())
}

// An event has no version to guard it, so the steps must hand each message over exactly once.
func TestCatchingUpPassesEachMessageOnce(t *testing.T) {
	t.Parallel()
	r := twoTables(t, openPostgres(t))
	r.sql.Exec("ALTER TABLE badge RENAME TO away")
	r.follow(pupil(2, "bo", 1), card(2, "blue", 1))
	r.sql.Exec("ALTER TABLE away RENAME TO badge")
	r.review()
	r.hub.commit(pupil(3, "cy", 1), card(3, "green", 1))
	result, err := r.engine.CatchUp(ctx, r.state())
	require.NoError(t, err)
	require.Equal(t, 3, result.Written)
	require.True(t, r.state().Settled())
	next, err := client.Fetch(ctx, r.hub, wire.Query{View: r.engine.Reads(), Cursor: r.state().Cursor})
	require.NoError(t, err)
	require.Empty(t, next.Messages)
}

func TestTablesConvergeAfterAnyTrouble(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	rapid.Check(t, func(t *rapid.T) {
		db.sql.Exec("DROP TABLE IF EXISTS kid, badge, away; " + createKid + "; " + createBadge)
		r := newRig(t, db, untied...)
		r.hub.pageSize = rapid.IntRange(1, 3).Draw(t, "page")
		r.follow()
		away := false
		flip := func() {
			db.sql.Exec(map[bool]string{false: "ALTER TABLE badge RENAME TO away", true: "ALTER TABLE away RENAME TO badge"}[away])
			away = !away
		}
		for i := range 20 {
			id := rapid.IntRange(1, 3).Draw(t, "id")
			switch action := rapid.IntRange(0, 9).Draw(t, "action"); {
			case action == 0:
				flip()
			case action == 1:
				r.hub.commit(pupil(id, fmt.Sprint("p", i), 1), card(id, fmt.Sprint("c", i), 1))
			case action == 2:
				r.hub.commit(card(id, "", 0).deleted(), pupil(id%3+1, "", 0).deleted())
			case action == 3 && !r.state().Outdated:
				r.review()
			case action == 4:
				db.sql.Exec("TRUNCATE kid")
				r.changeRules(untied...)
				r.review()
			case action == 5:
				r.hub.restore(card(id, "restored", 1), pupil(id, "restored", 1))
				r.followStep()
				r.review()
			case action == 6 && len(r.state().CatchingUp()) > 0:
				s := r.state()
				if _, err := r.engine.CatchUp(ctx, s); err != nil {
					require.NoError(t, r.engine.Isolate(ctx, s, err))
				}
			default:
				r.followStep()
			}
		}
		if away {
			flip()
		}
		r.follow()
		require.True(t, r.state().Settled())
		for entity, table := range map[string]string{"pupil": "kid", "card": "badge"} {
			var want []string
			for _, rec := range r.hub.all(entity) {
				want = append(want, fmt.Sprint(rec.ID, "|", rec.Name))
			}
			r.expect(table, "id,name", want...)
		}
	})
}
