package admin

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const hidingGrant = "\n  grants:\n    far: {token: far-0123456789abcdef, evolve: true, hide: {kid: [fee]}}"

func TestACopyOfATableHoldsItsPrivateColumns(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		t := r.t
		const file = "{table: kid, evolve: true, exclude: [pass]}\n  tables: {include: ['*'], exclude: [vault]}" + hidingGrant
		const columns = " (id int PRIMARY KEY, note text, pass text, fee int);"
		held := func() map[string][]string {
			byEntity := map[string][]string{}
			for _, e := range r.revision().Entities[1:] {
				byEntity[e.Name] = nil
				for _, c := range e.Layout.Columns {
					if e.Schema.Index(c.Name) < 0 {
						byEntity[e.Name] = append(byEntity[e.Name], c.Name)
					}
				}
			}
			return byEntity
		}
		r.db.Exec("CREATE TABLE kid" + columns + "CREATE TABLE vault (id int PRIMARY KEY)")
		require.NoError(t, r.apply(file))

		r.migrate("CREATE TABLE pupils" + columns + `INSERT INTO pupils VALUES (1, 'plain', 'SECRET', 5);
			CREATE TABLE kid_2025 (id int PRIMARY KEY, pass text); CREATE TABLE vault_backup (id int PRIMARY KEY);
			CREATE TABLE club (id int PRIMARY KEY, title text, fee int)`)
		r.migrate("SELECT 1")
		want := map[string][]string{"pupils": {"pass", "fee"}, "kid_2025": {"pass"}, "club": nil}
		assert.Equal(t, want, held())
		published := r.published()
		assert.Contains(t, published, "plain")
		assert.NotContains(t, published, "SECRET")

		require.NoError(t, r.apply(file, "pupils.fee"))
		r.migrate("SELECT 1")
		want["pupils"] = []string{"pass"}
		assert.Equal(t, want, held())
	})
}

func TestAListThatIsReadAsOneExclusionIsRefused(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		r.db.Exec("CREATE TABLE kid (id int PRIMARY KEY); CREATE TABLE vault (id int PRIMARY KEY)")
		apply := func(list string) error {
			return r.apply("{table: kid}\n  tables: {include: ['*'], exclude: [" + list + "]}")
		}
		for _, list := range []string{"vault、pay", "vault；pay", "vault;pay", "vault pay", "'vault, pay'", "vault|pay", "later、never"} {
			require.ErrorContains(r.t, apply(list), "is one pattern, and matches no table", list)
		}
		require.NoError(r.t, apply(`vault, pay\ slip, '"pay day"'`))
		assert.Len(r.t, r.revision().Entities, 1)
	})
}

func TestAHiddenColumnIsNotReadUnderAnotherName(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		r.db.Exec("CREATE TABLE kid (id int PRIMARY KEY, note text, fee text); INSERT INTO kid VALUES (1, 'plain', 'SECRET')")
		require.NoError(r.t, r.apply("table: kid"+hidingGrant))
		require.Contains(r.t, r.published(), `"note":"plain"`)

		r.db.Exec(`ALTER TABLE kid RENAME COLUMN note TO t; ALTER TABLE kid RENAME COLUMN fee TO note;
			ALTER TABLE kid RENAME COLUMN t TO fee; INSERT INTO kid VALUES (2, 'plain', 'SECRET')`)
		assert.NotContains(r.t, r.published(), `"note":"SECRET"`)
	})
}

func TestAReturningEntityGoesOnHoldingWhatItNeverPublished(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		t := r.t
		r.db.Exec("CREATE TABLE kid (id int PRIMARY KEY, pass text); CREATE TABLE club (id int PRIMARY KEY)")
		require.NoError(t, r.apply("{table: kid, evolve: true, exclude: [pass]}"))
		path := filepath.Join(t.TempDir(), "tidings.yaml")
		require.NoError(t, os.WriteFile(path, []byte(r.header+"    club: {table: club}\n"), 0o600))
		require.NoError(t, r.applyFile(path))

		require.NoError(t, r.apply("{table: kid, evolve: true}"))
		r.migrate("ALTER TABLE kid ADD age int")
		assert.Equal(t, "id age", r.shape())
		require.NoError(t, r.apply("{table: kid, evolve: true}", "kid.pass"))
		assert.Equal(t, "id pass age", r.shape())
	})
}
