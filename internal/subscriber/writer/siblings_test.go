package writer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/mysql"
	"github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/target/sqlite"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// scoped is a hub that heeds a query's scope.
type scoped struct{ *hub }

func (h scoped) Page(ctx context.Context, q wire.Query) (wire.Page, error) {
	page, err := h.hub.Page(ctx, q)
	page.Messages = slices.DeleteFunc(page.Messages, func(payload jsontext.Value) bool {
		var m wire.Message
		return json.Unmarshal(payload, &m) != nil || !q.Scope.Contains(m.Scope)
	})
	return page, err
}

// join returns another subscriber of a hub and a target.
func join(t require.TestingT, db database, h *hub, def config.Subscriber, home writer.SiteInfo) *rig {
	r := &rig{t: t, database: db, hub: h, engine: writer.New(def, scoped{h}, db.Target)}
	r.engine.Site = home
	r.setBulk(true)
	_, err := r.engine.View(ctx)
	require.NoError(t, err)
	return r
}

func siblings(t require.TestingT, db database, rules ...config.Rule) (a, b *rig) {
	h := newHub()
	open := func(scope wire.Scope) *rig {
		return join(t, db, h, config.Subscriber{Name: fmt.Sprint(scope, h.epoch), Scope: scope, Rules: rules}, writer.SiteInfo{})
	}
	return open("a"), open("b")
}

func (r record) in(scopes ...wire.Scope) record {
	r.scopes = scopes
	return r
}

func openSQL[T target.Target](t *testing.T, db *testenv.DB, open func(config.URL) (T, error)) database {
	to, err := open(db.URL)
	require.NoError(t, err)
	t.Cleanup(to.Close)
	sql := db.Session()
	sql.Exec("CREATE TABLE pupil (id int PRIMARY KEY, name text)")
	return database{Target: to, sql: sql,
		rows: func(table, columns string) []string {
			return strings.Fields(sql.Text("SELECT " + columns + " FROM " + table))
		},
	}
}

func TestSiblingsConvergeInAnyOrder(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	rapid.Check(t, func(t *rapid.T) {
		db.wipe()
		a, b := siblings(t, db, copyPupil, keyed(rule("pupil", "desk", "seat=id + 100", "name"), "seat"))
		a.hub.pageSize = 1
		places := [][]wire.Scope{nil, {"a"}, {"b"}, {"a", "b"}, {"c"}}
		for n := range 16 {
			if action := rapid.IntRange(0, 3).Draw(t, "action"); action < 2 {
				_, err := []*rig{a, b}[action].step()
				require.NoError(t, err)
				continue
			}
			a.hub.commit(pupil(rapid.IntRange(1, 2).Draw(t, "id"), fmt.Sprint("n", n),
				0).in(rapid.SampledFrom(places).Draw(t, "scopes")...))
		}
		for _, r := range rapid.Permutation([]*rig{a, b}).Draw(t, "order") {
			r.sync()
		}
		var pupils, desks []string
		for _, r := range a.hub.all("pupil") {
			if r.scopes[0] != "c" {
				pupils = append(pupils, fmt.Sprint(r.ID, "|", r.Name))
				desks = append(desks, fmt.Sprint(r.ID+100, "|", r.Name))
			}
		}
		a.expect("pupil", "id,name", pupils...)
		a.expect("desk", "seat,name", desks...)
	})
}

func TestSiblingsThatApplyAtOnceKeepTheRowsThatMove(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) database{
		"postgres": openPostgres, "loose": openLoose, "redis": openRedis,
		"mariadb": func(t *testing.T) database { return openSQL(t, testenv.MariaDB(t), mysql.New) },
		"sqlite":  func(t *testing.T) database { return openSQL(t, testenv.SQLite(t), sqlite.New) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := siblings(t, open(t), copyPupil)
			scopes := []wire.Scope{"a", "b"}
			for round := range 8 {
				text := fmt.Sprint("n", round)
				a.hub.commit(pupil(1, text, 0).in(scopes[round%2]), pupil(2, text, 0).in(scopes[1-round%2]))
				var both errgroup.Group
				for _, r := range []*rig{a, b} {
					both.Go(func() error {
						for {
							if busy, err := r.step(); !busy || err != nil && !errors.Is(err, target.ErrStale) {
								return err
							}
						}
					})
				}
				require.NoError(t, both.Wait())
				a.expect("pupil", "id,name", "1|"+text, "2|"+text)
			}
		})
	}
}

func TestASiblingsRowIsNeitherSoftDeletedNorForeign(t *testing.T) {
	t.Parallel()
	a, b := siblings(t, openPostgres(t), soft(rule("pupil", "pupil", "id", "active=true")),
		keyed(rule("pupil", "desk", "seat", "name"), "seat"))
	a.sync(pupil(1, "an", 7))
	b.sync(pupil(1, "an", 7).in("b"))
	a.sync()
	a.expect("pupil", "id,active", "1|true")
	findings, err := a.engine.Verify(ctx, writer.VerifyOptions{Repair: true, DeleteForeign: true})
	require.NoError(t, err)
	require.Empty(t, findings.Differences)
	a.expect("desk", "seat,name", "7|an")
}

func TestATableThatIsMadeAgainGetsASiblingsRowsBack(t *testing.T) {
	t.Parallel()
	a, b := siblings(t, openPostgres(t), with(rule("pupil", "made", "id", "name"), func(r *config.Rule) { r.Create = true }))
	a.sync(pupil(1, "an", 0), pupil(2, "bo", 0).in("b"))
	b.sync()
	a.sql.Exec("DROP TABLE made")
	a.engine.InvalidatePlan()
	_, err := a.engine.View(ctx)
	require.NoError(t, err)
	a.sync()
	b.sync()
	a.expect("made", "id,name", "1|an", "2|bo")
}

func TestTablesOfOneNameInTwoSchemasAreNotShared(t *testing.T) {
	t.Parallel()
	db, h := testenv.Postgres(t), newHub()
	open := func(scope wire.Scope) *rig {
		db.Exec(fmt.Sprintf("CREATE SCHEMA %s; CREATE TABLE %[1]s.pupil (id int PRIMARY KEY, name text)", scope))
		separator := "?"
		if strings.Contains(string(db.URL), "?") {
			separator = "&"
		}
		to, err := postgres.New(db.URL + config.URL(separator+"search_path="+string(scope)))
		require.NoError(t, err)
		t.Cleanup(to.Close)
		return join(t, database{Target: to}, h, config.Subscriber{Name: string(scope), Scope: scope, Rules: []config.Rule{copyPupil}},
			writer.SiteInfo{})
	}
	a, b := open("a"), open("b")
	a.sync(pupil(1, "an", 0))
	b.sync(pupil(1, "an", 0).in("b"))
	a.sync()
	require.Equal(t, "0|1", db.Text("SELECT count(*), (SELECT count(*) FROM b.pupil) FROM a.pupil"))
}

func TestARemovedSubscriberKeepsNoRowAlive(t *testing.T) {
	t.Parallel()
	db, h := openPostgres(t), newHub()
	site := newStore("one", "edu")
	old := site.open(t, db, h, config.Subscriber{Name: "old", Rules: []config.Rule{copyPupil}})
	old.sync(pupil(1, "an", 0), pupil(2, "bo", 0))
	renamed := config.Subscriber{Name: "new", Rules: []config.Rule{copyPupil}}
	site.open(t, db, h, renamed).sync()
	renamed.Rules = []config.Rule{with(copyPupil, func(r *config.Rule) { r.Where = "id > 1" })}
	r := site.open(t, db, h, renamed)
	r.sync()
	r.expect("pupil", "id,name", "2|bo")
	_, err := old.step()
	require.ErrorContains(t, err, "a later revision has changed or removed old")
}

func TestATurnIsTakenFromAFrozenSibling(t *testing.T) {
	defer writer.SetLeaseTimeout(50 * time.Millisecond)()
	a, b := siblings(t, openPostgres(t), copyPupil)
	a.sync(pupil(1, "an", 0))
	b.sync(pupil(2, "bo", 0).in("b"))
	frozen := a.state()
	require.NoError(t, a.engine.AcquireLease(ctx, frozen))
	b.sync(pupil(1, "ann", 0).in("b"))
	a.expect("pupil", "id,name", "1|ann", "2|bo")
	_, err := a.Begin(ctx, a.engine.Def.Name, frozen.Step)
	require.ErrorIs(t, err, target.ErrStale)
}
