//go:build unix

package e2e

import (
	"bytes"
	"compress/gzip"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

var recordAs = flag.String("record", "", "record this program's formats in the folder testdata/formats/`NAME`")

// A frozen site is the dumps of a source, a store and a target that were stopped in mid-work.
type frozen struct {
	name           string // of the hub, and of the folder
	source, target engine
	later          string // emits the event "later" for the year 2200
}

const (
	emitLaterInPostgres = `SELECT tidings.emit('notice', '', '{"text": "later"}', deliver_at => '2200-01-01')`
	emitLaterInMariaDB  = `SELECT tidings_emit('notice', '', '{"text": "later"}', '2200-01-01', NULL)`
)

var frozenSites = []frozen{
	{name: "postgres-postgres", source: postgresEngine, target: postgresEngine, later: emitLaterInPostgres},
	{name: "postgres-sqlite", source: postgresEngine, target: sqliteEngine, later: emitLaterInPostgres},
	{name: "mariadb-mariadb", source: mariaDBEngine, target: mariaDBEngine, later: emitLaterInMariaDB},
}

const frozenConfig = `
store: ${STORE}
hub:
  name: NAME
  topic_prefix: NAME/
  source: ${SOURCE}
  entities:
    seat: {table: seat}
    notice: {events: true}
  grants: {all: {token: token-for-everything}}
subscribers:
  copy:
    target: ${TARGET}
    rules: [{entity: seat, columns: {id: id, who: upper(who)}}]
`

// open returns the site on empty databases.
func (f frozen) open(t *testing.T) (pair, map[string]*testenv.DB) {
	storeDB, p := testenv.Postgres(t), pair{source: f.source.open(t), target: f.target.open(t), t: t}
	p.Site = testsite.New(t, strings.ReplaceAll(frozenConfig, "NAME", f.name),
		testsite.Var("STORE", storeDB.URL), testsite.Var("SOURCE", p.source.URL), testsite.Var("TARGET", p.target.URL))
	return p, map[string]*testenv.DB{"source": p.source, "store": storeDB, "target": p.target}
}

// freeze leaves seat 1 applied, 2 removed, 3 parked, 4 logged and 5 only captured.
func (f frozen) freeze(t *testing.T, folder string) {
	p, databases := f.open(t)
	p.source.Exec(seatTable + `INSERT INTO seat VALUES (1, 'ada'), (2, 'bo'), (3, NULL)`)
	p.target.Exec(`CREATE TABLE seat (id int PRIMARY KEY, who text NOT NULL)`)
	process := p.Up()
	p.WaitParked()
	p.source.Exec(f.later)
	p.syncParked(`DELETE FROM seat WHERE id = 2`)
	p.Must("account", "add", "operator")
	process.Stop()

	process = p.Start("--only", "hub")
	p.source.Exec(`INSERT INTO seat VALUES (4, '林')`)
	eventually(t, databases["store"], `SELECT count(*) FROM tidings_store.record`, "4")
	process.Stop()
	p.source.Exec(`INSERT INTO seat VALUES (5, 'eve')`)

	require.NoError(t, os.MkdirAll(folder, 0o755))
	for part, e := range map[string]engine{"source": f.source, "store": postgresEngine, "target": f.target} {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := io.WriteString(w, e.dump(t, databases[part]))
		require.NoError(t, err)
		require.NoError(t, w.Close())
		require.NoError(t, os.WriteFile(filepath.Join(folder, part+".sql.gz"), packed.Bytes(), 0o644))
	}
}

func (f frozen) thaw(t *testing.T, folder string) {
	p, databases := f.open(t)
	for part, db := range databases {
		packed, err := os.ReadFile(filepath.Join(folder, part+".sql.gz"))
		require.NoError(t, err)
		r, err := gzip.NewReader(bytes.NewReader(packed))
		require.NoError(t, err)
		script, err := io.ReadAll(r)
		require.NoError(t, err)
		db.Exec(string(script))
	}
	p.source.Exec(`INSERT INTO seat VALUES (6, 'fay')`) // through the old triggers
	if strings.Contains(p.Must("plan"), "UPDATE tidings_store.format") {
		for _, command := range [][]string{{"run"}, {"status"}, {"uninstall"}, {"rules", "try", "copy"}} {
			mentions(t, p.Run(command...).Stderr, store.ErrTooOld.Error())
		}
		mentions(t, p.Run("check").Output(), store.ErrTooOld.Error())
	}
	mentions(t, p.Must("apply"), "Revision 2 is saved") // the URLs have changed
	assert.NotRegexp(t, `postgres://|sha256:|upper\(who\)`, dumpPostgres(t, databases["store"]), "old revisions are encrypted too")
	mentions(t, p.Must("account", "list"), "operator")
	mentions(t, p.Must("parked", "list"), "seat", "who")

	subscriber := p.Start("--only", "copy")
	eventually(t, p.target, seats, "1|ADA", "4|林")
	subscriber.Stop()
	assert.NotContains(t, subscriber.Log(), "loading afresh", "the cursor holds")

	p.Start()
	p.sync(`UPDATE seat SET who = 'cy' WHERE id = 3; DELETE FROM seat WHERE id = 1`)
	p.holds(seats, "3|CY", "4|林", "5|EVE", "6|FAY")
	mentions(t, p.Must("events", "list"), "later")
	p.Must("verify")
}

// A failure here means that an upgrade would lose what users have stored. Never record a folder again
// to make it pass: migrate the old format, and record the new one beside it, with
//
//	go test ./e2e -run TestEveryReleasedFormatOpens -record NAME
func TestEveryReleasedFormatOpens(t *testing.T) {
	t.Parallel()
	for _, f := range frozenSites {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			if *recordAs != "" {
				folder := filepath.Join("testdata", "formats", *recordAs, f.name)
				require.NoDirExists(t, folder)
				f.freeze(t, folder)
			}
			folders, err := filepath.Glob(filepath.Join("testdata", "formats", "*", f.name))
			require.NoError(t, err)
			require.NotEmpty(t, folders)
			for _, folder := range folders {
				t.Run(filepath.Base(filepath.Dir(folder)), func(t *testing.T) { f.thaw(t, folder) })
			}
		})
	}
}
