//go:build unix

package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// Two branches flow into one table in each of three targets, and the first also hands each shop its own sales.
const branchesConfig = `
store: ${STORE}
hubs:
  EAST: {source: "${SOURCE_1}", entities: {sale: {table: sale, scope: [shop]}}}
  WEST: {source: "${SOURCE_2}", entities: {sale: {table: sale}}}
subscribers:
  east-pg:
    hub: EAST
    target: ${PG}
    rules: &east [{entity: sale, create: true, key: [branch, id], columns: {branch: '"east"', id: id, total: total}}]
  west-pg:
    hub: WEST
    target: ${PG}
    rules: &west [{entity: sale, create: true, key: [branch, id], columns: {branch: '"west"', id: id, total: total}}]
  east-my: {hub: EAST, target: "${MY}", rules: *east}
  west-my: {hub: WEST, target: "${MY}", rules: *west}
  east-lite: {hub: EAST, target: "${LITE}", rules: *east}
  west-lite: {hub: WEST, target: "${LITE}", rules: *west}
  shop: {hub: EAST, scope: a, target: "${SHOP}", rules: [{entity: sale, create: true}]}
`

func TestBranchesFlowIntoOneTableWhileOneFansOut(t *testing.T) {
	t.Parallel()
	east, west, shop := testenv.Postgres(t), testenv.MariaDB(t), testenv.SQLite(t)
	offices := []*testenv.DB{testenv.Postgres(t), testenv.MariaDB(t), testenv.SQLite(t)}
	for _, db := range []*testenv.DB{east, west} {
		db.Exec(`CREATE TABLE sale (id int PRIMARY KEY, shop varchar(5), total int); INSERT INTO sale VALUES (1, 'a', 10), (2, 'b', 20)`)
	}
	suffix := strings.ToLower(rand.Text()[:8]) // hubs of parallel tests share Temporal and the broker
	eastHub, westHub := "east"+suffix, "west"+suffix
	config := strings.NewReplacer("EAST", eastHub, "WEST", westHub).Replace(branchesConfig)
	s := testsite.New(t, config, testsite.Var("STORE", testenv.Postgres(t).URL), testsite.Var("SHOP", shop.URL),
		testsite.Var("SOURCE_1", east.URL), testsite.Var("SOURCE_2", west.URL),
		testsite.Var("PG", offices[0].URL), testsite.Var("MY", offices[1].URL), testsite.Var("LITE", offices[2].URL))
	expect := func(rows string) {
		t.Helper()
		s.Wait()
		for _, office := range offices {
			require.Equal(t, rows, office.Text(`SELECT branch, id, total FROM sale ORDER BY 1, 2`), office.URL.Scheme())
		}
	}
	s.Up()
	expect("east|1|10\neast|2|20\nwest|1|10\nwest|2|20")
	west.Exec(`DELETE FROM sale WHERE id = 1`)
	east.Exec(`UPDATE sale SET total = 11 WHERE id = 1`)
	const settled = "east|1|11\neast|2|20\nwest|2|20"
	expect(settled)
	assert.Equal(t, "1|11", shop.Text(`SELECT id, total FROM sale`))

	s.Rewrite(strings.Replace(config, "rules: *west", "rules: [{entity: sale, create: true}]", 1))
	mentions(t, s.Run("apply").Stderr, "has column branch in its key, and is also written by east-my")

	// A rule with the other branch's name takes over its row 2, and must leave that row when it is corrected.
	s.Rewrite(strings.Replace(config, `'"west"'`, `'"east"'`, 1))
	s.Must("apply")
	expect("east|1|11\neast|2|20")
	s.Rewrite(config)
	s.Must("apply")
	expect(settled)
	mentions(t, s.Must("verify", "east-pg", "west-lite", "--repair", "--delete-foreign"),
		"east-pg: compared 2 rows, found 0 differences", "west-lite: compared 1 row, found 0 differences")

	var list []struct {
		Name   string        `json:"name"`
		Status status.Status `json:"status"`
	}
	require.NoError(t, json.Unmarshal([]byte(s.Must("status", "--json")), &list))
	require.Len(t, list, 2)
	assert.Equal(t, westHub, list[1].Status.Hub.Name)
	mentions(t, s.Must("trace", "sale", "2", "--hub", westHub), "subscriber west-pg")
	for _, args := range [][]string{{"uninstall"}, {"trace", "sale", "1"}, {"status", "--hub", "north"}} {
		r := s.Run(args...)
		assert.Equal(t, 2, r.Code, args)
		mentions(t, r.Stderr, "--hub", eastHub+", "+westHub)
	}

	// A file that lacks a hub leaves it running, and the other commands cover it.
	s.Rewrite("store: ${STORE}\nhubs: {" + westHub + `: {source: "${SOURCE_2}", entities: {sale: {table: sale}}}}`)
	mentions(t, s.Run("plan").Stderr, "left running: "+eastHub)
	mentions(t, s.Must("check", "--hub", eastHub), "ok    subscriber shop")
	mentions(t, s.Must("acl", "mosquitto"), eastHub+"/sale/#", westHub+"/sale/#")
	exported := filepath.Join(s.Folder, "exported.yaml")
	require.NoError(t, os.WriteFile(exported, []byte(s.Must("export")), 0o600))
	assert.Equal(t, 2, strings.Count(s.Must("apply", "-c", exported), "Nothing to do"))

	west.Exec(`RENAME TABLE sale TO gone`)
	s.Rewrite(strings.Replace(config, "scope: a,", "scope: a, description: changed,", 1))
	r := s.Run("apply")
	assert.NotZero(t, r.Code)
	mentions(t, r.Stdout, "change subscriber shop")
	mentions(t, r.Stderr, "failed for 1 of 2 hubs ("+westHub+")")

	// The last hub, once the file lacks it, is like a task of the console: it goes only by name, and the accounts stay.
	s.Rewrite("store: ${STORE}\ninstallation: " + eastHub)
	s.Must("uninstall", "--hub", westHub)
	s.Must("account", "add", "ada")
	mentions(t, s.Run("uninstall").Stderr, "tidings uninstall --hub "+eastHub)
	s.Must("uninstall", "--hub", eastHub)
	mentions(t, s.Must("account", "list"), "ada")
}
