//go:build unix

package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const typesConfig = `
hub:
  source: ${SOURCE}
  entities:
    seat: {table: seat, scope: [school]}
  grants:
    all: {token: a-token-for-all-the-schools}
subscribers:
  copy:
    target: ${TARGET}
    scope: "101"
    rules: [{entity: seat}]
`

func TestTypesAreComparedAndAScopeHasNoPadding(t *testing.T) {
	t.Parallel()
	p := pair{source: testenv.Postgres(t), target: testenv.Postgres(t), t: t}
	p.Site = testsite.New(t, typesConfig, testsite.Var("SOURCE", p.source.URL), testsite.Var("TARGET", p.target.URL))
	p.source.Exec(`CREATE TABLE seat (id bigint PRIMARY KEY, school char(6), code text);
		INSERT INTO seat VALUES (1, '101', '7'), (2, '102', '8')`)
	p.target.Exec(`CREATE TABLE seat (id int PRIMARY KEY, school text, code int)`)
	for _, command := range []string{"check", "apply"} {
		result := p.Run(command)
		assert.NotZero(t, result.Code, command)
		mentions(t, result.Output(), "text does not go into integer", "int(code)")
	}

	p.target.Exec(`ALTER TABLE seat ALTER code TYPE text`)
	mentions(t, p.Run("apply").Output(), "bigint may not fit integer", "Revision 1 is saved")

	p.target.Exec(`ALTER TABLE seat ALTER code TYPE int USING code::int`)
	result := p.Run("apply")
	assert.Zero(t, result.Code, "a rule that is applied already keeps working")
	mentions(t, result.Output(), "text does not go into integer")
	p.Start()
	p.Wait()
	p.holds(`SELECT * FROM seat`, "1|101|7")

	padded := p.Get("/v1/feed?scope=101%20%20%20", "a-token-for-all-the-schools")
	assert.Equal(t, http.StatusBadRequest, padded.Status, "an empty answer would make a consumer remove its rows")
}
