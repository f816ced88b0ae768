//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const secretiveConfig = `
key_file: key
hub:
  source: ${SOURCE}&password=hunter-source
  sealed: {secret: hunter-sealing-0123456789abcdef0123456789}
  entities:
    seat:
      table: seat
      query: SELECT *, md5(who || 'hunter-query') AS tag FROM seat WHERE to_jsonb(seat) ->> 'card' IS DISTINCT FROM 'void'
      watch: {room: {keys: "SELECT id FROM seat WHERE id = :id AND who <> 'hunter-watch'"}}
  grants: {all: {token: hunter-token-0123456789}}
subscribers:
  copy:
    target: ${TARGET}&password=hunter-target
    rules: [{entity: seat, columns: {id: id, who: who, tag: 'hmac(who, "hunter-hash-0123456789")'}}]
`

func TestNoDumpHoldsASecretAndALostKeyLosesNothing(t *testing.T) {
	t.Parallel()
	p := pair{source: testenv.Postgres(t), target: testenv.Postgres(t), t: t}
	p.Site = testsite.New(t, secretiveConfig, testsite.Var("SOURCE", p.source.URL), testsite.Var("TARGET", p.target.URL))
	p.source.Exec(seatTable + `CREATE TABLE room (id int PRIMARY KEY); INSERT INTO seat VALUES (1, 'ada'), (2, 'bo')`)
	p.target.Exec(`CREATE TABLE seat (id int PRIMARY KEY, who text, tag text)`)
	process := p.Up()
	p.Wait()
	process.Stop()
	assert.NotContains(t, dumpPostgres(t, p.source)+dumpPostgres(t, p.target), "hunter-")
	const epoch = `SELECT epoch FROM tidings_store.hub`
	before := p.source.Text(epoch)

	key := filepath.Join(filepath.Dir(p.Path), "key")
	require.NoError(t, os.Remove(key))
	for _, command := range []string{"run", "status", "check"} {
		result := p.Run(command)
		assert.NotZero(t, result.Code, command)
		mentions(t, result.Output(), key, "run: tidings apply")
	}
	p.source.Exec(`DELETE FROM seat WHERE id = 2; ALTER TABLE seat ADD card text; ALTER TABLE room DISABLE TRIGGER USER`)
	mentions(t, p.Must("plan"), "this machine's key")
	require.NoFileExists(t, key)
	applied := p.Must("apply")
	mentions(t, applied, "Revision 2 is saved")
	assert.NotContains(t, applied, "publish column", "a new column stays held")
	mentions(t, p.Must("apply"), "Nothing to do")
	mentions(t, p.Must("rekey"), key)

	process = p.Start()
	p.sync(`INSERT INTO seat VALUES (3, 'cy')`)
	p.holds(seats, "1|ada", "3|cy")
	p.Must("verify")
	assert.NotContains(t, process.Log(), "loading afresh")
	assert.Equal(t, before, p.source.Text(epoch))
}
