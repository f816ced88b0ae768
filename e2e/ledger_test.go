//go:build unix

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestNamesakesShareATargetAndOutliveAStore(t *testing.T) {
	t.Parallel()
	const config = `
hub: {source: "${SOURCE}", entities: {sale: {table: sale}}}
subscribers:
  copy: {target: "${TARGET}", rules: [{entity: sale}]}
`
	const sales = `SELECT string_agg(id::text, ' ' ORDER BY id) FROM sale`
	office, east, west := testenv.Postgres(t), testenv.Postgres(t), testenv.Postgres(t)
	office.Exec(`CREATE TABLE sale (id int PRIMARY KEY)`)
	east.Exec(`CREATE TABLE sale (id int PRIMARY KEY); INSERT INTO sale VALUES (1), (2)`)
	west.Exec(`CREATE TABLE sale (id int PRIMARY KEY); INSERT INTO sale VALUES (3), (4)`)
	open := func(source *testenv.DB) *testsite.Site {
		return testsite.New(t, config, testsite.Var("SOURCE", source.URL), testsite.Var("TARGET", office.URL))
	}
	first, second := open(east), open(west)
	first.Up()
	first.Wait()
	process := second.Up()
	second.Wait()
	require.Equal(t, "1 2 3 4", office.Text(sales))

	process.Stop()
	west.Exec(`DROP SCHEMA tidings_store CASCADE; DELETE FROM sale WHERE id = 3`)
	second.Up()
	second.Wait()
	require.Equal(t, "1 2 4", office.Text(sales))

	// The ledger's rules are from a revision that the store has lost, and from a clock that ran ahead.
	office.Exec(`UPDATE tidings_target.checkpoint
		SET state = convert_to((convert_from(state, 'UTF8')::jsonb
			|| '{"rules": "lost", "revision": "2999-01-01T00:00:00Z"}')::text, 'UTF8'),
			step = step + 1
		WHERE subscriber = 'copy/2'`)
	require.Contains(t, second.Must("apply"), "replace the later rules in the target of subscriber copy")
	west.Exec(`INSERT INTO sale VALUES (5)`)
	second.Wait()
	require.Equal(t, "1 2 4 5", office.Text(sales))
}
