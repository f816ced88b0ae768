package admin

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/store"
)

func TestAnEntityFollowsItsTable(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		t := r.t
		widen := map[bool]string{false: "ALTER TABLE kid ALTER name TYPE varchar(40)", true: "ALTER TABLE kid MODIFY name varchar(40)"}
		r.db.Exec(`CREATE TABLE kid (id int PRIMARY KEY, city varchar(9), name varchar(5), note text);
			INSERT INTO kid VALUES (1, 'rome', 'an', 'x')`)
		require.NoError(t, r.apply("{table: kid, evolve: true, key: [id], scope: [city], critical: [name], content: [note]}"))
		r.migrate("SELECT 1")
		assert.Equal(t, 1, r.revision().Number)

		for _, step := range []struct{ sql, shape, summary string }{
			{"ALTER TABLE kid ADD grade int NOT NULL DEFAULT 7", "id city name note grade", "publish column kid.grade"},
			{widen[r.isMySQL], "id city name note grade", "(40)"},
			{"ALTER TABLE kid RENAME COLUMN name TO given", "id city given=name note grade", "rename column kid.name to given"},
			{"ALTER TABLE kid RENAME COLUMN id TO nr; ALTER TABLE kid RENAME COLUMN city TO town",
				"nr=id town=city given=name note grade", "rename column kid.id to nr"},
			{"ALTER TABLE kid DROP note", "nr=id town=city given=name grade", "stop publishing column kid.note"},
			{"ALTER TABLE kid ADD note int DEFAULT 3", "nr=id town=city given=name grade note=note#2", "publish column kid.note"},
		} {
			r.migrate(step.sql)
			require.Equal(t, step.shape, r.shape(), step.sql)
			require.Empty(t, r.state().Broken, step.sql)
			latest, err := r.Store.Revisions().List(t.Context(), 99, 1)
			require.NoError(t, err)
			assert.Equal(t, SelfAuthor, latest[0].Author)
			assert.Contains(t, latest[0].Summary[1], step.summary)
		}
		def := r.revision().Hub.Entities[0]
		assert.Equal(t, [][]string{{"nr"}, {"town"}, {"given"}, {"note"}}, [][]string{def.Key, def.Scope, def.Critical, def.Content})
		r.db.Exec("INSERT INTO kid (nr, town) VALUES (2, 'oslo')")
		published := r.published()
		assert.Contains(t, published, `{"nr":1,"town":"rome","given":"an","grade":7,"note":3}`)
		assert.Contains(t, published, "oslo")

		r.db.Exec("ALTER TABLE kid DROP town")
		entities := r.revision().Entities
		findings, err := r.Source.Check(t.Context(), entities)
		require.NoError(t, err)
		require.NotEmpty(t, findings)
		findings, err = r.Hub.WithoutFollowed(t.Context(), entities, findings)
		require.NoError(t, err)
		assert.Empty(t, findings, "the hub has yet to try")
		soon, stop := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer stop()
		_, err = r.Hub.Barrier(soon, []string{"kid"})
		assert.ErrorIs(t, err, context.DeadlineExceeded, "a barrier waits for the migration to be followed")
		r.migrate("SELECT 1")
		assert.Contains(t, r.state().Broken, `"scope" names column "town", which was dropped`)

		err = r.Store.Revisions().Exclusively(t.Context(), 1, func() error { return nil })
		assert.ErrorIs(t, err, store.ErrConflict)
	})
}

func TestTheHubsOwnRevisionDoesNotStopAnUninstall(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		r.db.Exec(`CREATE TABLE kid (id int PRIMARY KEY)`)
		require.NoError(r.t, r.apply("{table: kid, evolve: true}"))
		r.migrate("ALTER TABLE kid ADD age int")
		require.Greater(r.t, r.revision().Number, r.Revision.Number)
		require.NoError(r.t, Uninstall(r.t.Context(), r.Site))
		_, err := r.Store.FindSite(r.t.Context(), r.Revision.Definitions)
		require.ErrorIs(r.t, err, store.ErrNotApplied)
	})
}

func TestALastColumnThatIsAddedAgainIsReadAgain(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		r.db.Exec(`CREATE TABLE kid (id int PRIMARY KEY, age int); INSERT INTO kid VALUES (1, 5)`)
		require.NoError(r.t, r.apply("{table: kid, evolve: true}"))
		r.migrate("SELECT 1")
		require.Contains(r.t, r.published(), `"age":5`)

		time.Sleep(time.Second) // MySQL gives the time of an ALTER in whole seconds
		r.migrate("ALTER TABLE kid DROP age; ALTER TABLE kid ADD age int")
		assert.Contains(r.t, r.published(), `"age":null`)
	})
}

const swapNames = `ALTER TABLE kid RENAME COLUMN note TO t; ALTER TABLE kid RENAME COLUMN pass TO note;
	ALTER TABLE kid RENAME COLUMN t TO pass`

func TestAnExcludedColumnIsNeverPublished(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		t := r.t
		const file = "table: kid\n      evolve: true\n      exclude: [pass]"
		r.db.Exec(`CREATE TABLE kid (id int PRIMARY KEY, note text, pass text, age int); INSERT INTO kid VALUES (1, 'x', 'SECRET', 5)`)
		require.NoError(t, r.apply(file))
		assert.Contains(t, r.published(), `"note":"x"`)

		for _, sql := range []string{
			"ALTER TABLE kid ADD pass_new text; UPDATE kid SET pass_new = pass",
			"ALTER TABLE kid DROP pass",
			"ALTER TABLE kid RENAME COLUMN pass_new TO pass",
			"ALTER TABLE kid ADD other varchar(9); UPDATE kid SET other = pass; ALTER TABLE kid DROP pass",
			"ALTER TABLE kid ADD pass text; UPDATE kid SET pass = other; ALTER TABLE kid DROP other",
			"ALTER TABLE kid RENAME COLUMN pass TO word",
		} {
			r.migrate(sql)
			require.Equal(t, "id note age", r.shape(), sql)
		}
		assert.ErrorContains(t, r.apply(file),
			`tidings.yaml:10: hub.entities.kid.exclude: "exclude" names column "pass", which was renamed to "word"`)
		r.migrate("ALTER TABLE kid RENAME COLUMN word TO pass")

		r.db.Exec(swapNames + "; UPDATE kid SET age = 6")
		assert.NotContains(t, r.published(), "SECRET", "before the hub has followed")
		r.migrate("SELECT 1")
		if r.isMySQL {
			assert.Equal(t, "id age -note", r.shape())
			require.NoError(t, r.apply(file))
		} else {
			assert.Equal(t, "id pass=note age", r.shape())
			assert.ErrorContains(t, r.apply(file), `which was renamed to "note"`)
		}
		published := r.published()
		assert.Contains(t, published, `"age":6`)
		assert.NotContains(t, published, "SECRET")
	})
}

func TestACopyOfAHiddenColumnIsHeld(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		t := r.t
		const file = "{table: kid, evolve: true}\n  grants:\n    far: {token: far-0123456789abcdef, hide: {kid: [fee]}"
		r.db.Exec(`CREATE TABLE kid (id int PRIMARY KEY, fee int, note text)`)
		assert.ErrorContains(t, r.apply(file+"}"), "covers entity kid, which evolves")
		require.NoError(t, r.apply(file+", evolve: true}"))
		assert.ErrorContains(t, r.apply(file+"}"), "covers entity kid, which evolves")

		r.migrate("ALTER TABLE kid ADD fee_new bigint, ADD coffee int")
		assert.Equal(t, "id fee note coffee", r.shape())
		r.migrate("ALTER TABLE kid DROP fee; ALTER TABLE kid RENAME COLUMN fee_new TO fee")
		assert.Regexp(t, `^id note fee(=fee_new|=fee#2)? coffee$`, r.shape())
		r.migrate("ALTER TABLE kid RENAME COLUMN fee TO dues")
		require.NoError(t, r.apply(file+", evolve: true}"))
		assert.Contains(t, r.shape(), "dues=fee")
	})
}

func TestApplyKeepsIdentities(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		t := r.t
		r.db.Exec(`CREATE TABLE kid (id int PRIMARY KEY, name text, age int, note text)`)
		require.NoError(t, r.apply("table: kid"))
		r.migrate("ALTER TABLE kid RENAME COLUMN name TO given; ALTER TABLE kid ADD card int")
		assert.Equal(t, "id name age note", r.shape())
		require.NoError(t, r.apply("table: kid"))
		assert.Equal(t, "id age note", r.shape())
		require.NoError(t, r.apply("table: kid", "kid.given"))
		assert.Equal(t, "id given=name age note", r.shape())
		require.NoError(t, r.apply("{table: kid, exclude: [given]}"))
		assert.Equal(t, "id age note -name", r.shape())
		r.db.Exec("ALTER TABLE kid DROP note")
		require.NoError(t, r.apply("table: kid", "kid.card"))
		assert.Equal(t, "id given=name age card", r.shape())
	})
}

func TestLikeNames(t *testing.T) {
	for _, name := range []string{"password_hash_new", "newPasswordHash", "password_hash2", "passwordhash_v2", "password"} {
		assert.True(t, isLikeName(name, "password_hash"), name)
	}
	assert.True(t, isLikeName("密码2", "密码"))
	assert.False(t, isLikeName("shipping", "pin"))
	assert.False(t, isLikeName("file_hash", "password_hash"))
}
