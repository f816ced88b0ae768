//go:build unix

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const rekeyConfig = `
hub:
  source: ${SOURCE}
  entities:
    seat: {table: seat, key: [id]}
    room: {table: room}
  grants: {next: {token: relay-0123456789abcdef}}
`

// A deleted and rewritten row would lose the value of the target's own column.
func TestAChangedKeyPassesARelayAndKeepsTheTargetsRows(t *testing.T) {
	t.Parallel()
	source, school := testenv.Postgres(t), testenv.Postgres(t)
	source.Exec(`
		CREATE TABLE seat (id int PRIMARY KEY, who text NOT NULL); INSERT INTO seat VALUES (1, 'ada'), (2, 'bo'), (3, 'cy');
		CREATE TABLE room (id int PRIMARY KEY); INSERT INTO room VALUES (1); ANALYZE`)
	school.Exec(`CREATE TABLE seat (id int PRIMARY KEY, who text, own text)`)
	province := testsite.New(t, rekeyConfig, testsite.Var("SOURCE", source.URL))
	province.Up()
	city := testsite.New(t, `
store: ${STORE}
hub:
  follow: {feed: "${UPSTREAM}", token: relay-0123456789abcdef}
subscribers:
  school:
    target: ${TARGET}
    rules: [{entity: seat}, {entity: room, create: true}]
`, testsite.Var("STORE", testenv.Postgres(t).URL), testsite.Var("UPSTREAM", province.URL), testsite.Var("TARGET", school.URL))
	process := city.Up()
	city.Wait()
	school.Exec(`UPDATE seat SET own = 'kept'`)

	province.Rewrite(strings.Replace(rekeyConfig, "[id]", "[who, id]", 1))
	mentions(t, province.Must("plan"), "seat, about 3 rows", "under old keys are removed; for 1 grant (next)")
	province.Must("apply")
	source.Exec(`DELETE FROM seat WHERE id = 2`)
	city.Must("apply")
	city.Wait()
	assert.Equal(t, "1|ada|kept\n3|cy|kept", school.Text(`SELECT * FROM seat ORDER BY id`))
	assert.NotContains(t, process.Log(), "loading afresh")
}
