package acl_test

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/setup/acl"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const (
	bureau = `
mqtt: {url: "%s", username: hub, password: secret}
hub:
  name: acl
  source: "%s"
  topic_prefix: p/
  entities: {pupil: {table: pupil, scope: [school]}}
  grants:
    a: {token: a-0123456789abcdef, scope: a}
    b: {token: b-0123456789abcdef, scope: b}
`
	school = `
store: ${STORE}
mqtt: {url: "${BROKER}", username: %s, password: %[1]s-0123456789abcdef}
subscribers:
  copy: {feed: "${BUREAU}", token: %s-0123456789abcdef, target: "${STORE}", rules: [{entity: pupil, create: true}]}
`
)

func TestCheckProvesPermissionsByARoundTrip(t *testing.T) {
	t.Parallel()
	source := testenv.Postgres(t)
	source.Exec(`CREATE TABLE pupil (id int PRIMARY KEY, school text); INSERT INTO pupil VALUES (1, 'a')`)
	accounts := accountsOf(t, fmt.Sprintf(bureau, "tcp://127.0.0.1:1883", string(source.URL)))
	broker := brokerFor(t, accounts)
	text := fmt.Sprintf(bureau, broker.URL(), string(source.URL))
	hub := testsite.New(t, text)
	assert.Equal(t, acl.MosquittoRules(accounts), hub.Must("acl", "mosquitto"))
	assert.Regexp(t, `^hub:\$7\$.*\na:\$7\$.*\nb:\$7\$.*\n$`, hub.Must("acl", "mosquitto", "--accounts"))
	assert.Contains(t, hub.Must("check"), "ok    broker")
	hub.Up()
	join(t, broker, accounts[1]).before("p/_tidings/acl/marker/a")

	t.Run("a hub that may not publish", func(t *testing.T) {
		t.Parallel()
		r := testsite.New(t,
			strings.Replace(text, "username: hub, password: secret", "username: a, password: a-0123456789abcdef", 1)).Run("check")
		assert.Equal(t, 1, r.Code)
		assert.Contains(t, r.Stdout, "did not come back")
	})
	for _, c := range []struct{ account, grant, warning string }{
		{"a", "a", ""},
		{"b", "a", "no marker came on p/_tidings/acl/marker/a"},
		{"b", "b", "has published nothing in its scope yet"},
	} {
		t.Run("account "+c.account+" for grant "+c.grant, func(t *testing.T) {
			t.Parallel()
			out := testsite.New(t, fmt.Sprintf(school, c.account, c.grant),
				testsite.Var("STORE", testenv.Postgres(t).URL), testsite.Var("BROKER", broker.URL()), testsite.Var("BUREAU",
					hub.URL)).Must("check")
			assert.Equal(t, c.warning != "", strings.Contains(out, "not proven"), out)
			assert.Contains(t, out, c.warning)
		})
	}
}

func TestCheckNamesThePrivilegesThatApplyNeeds(t *testing.T) {
	t.Parallel()
	for name, engine := range map[string]func(testing.TB) *testenv.DB{"postgres": testenv.Postgres, "mariadb": testenv.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, role := engine(t), "r"+strings.ToLower(rand.Text())
			source.Exec(fmt.Sprintf(`CREATE TABLE pupil (id int PRIMARY KEY); CREATE USER %s; GRANT SELECT ON pupil TO %[1]s`, role))
			as, err := url.Parse(string(source.URL))
			require.NoError(t, err)
			as.User = url.User(role)
			s := testsite.New(t, "store: ${STORE}\nhub: {source: '${SOURCE}', entities: {pupil: {table: pupil}}}",
				testsite.Var("STORE", testenv.Postgres(t).URL), testsite.Var("SOURCE", as.String()))

			r := s.Run("check")
			require.Equal(t, 1, r.Code, r.Output())
			require.Contains(t, r.Stdout, "apply needs privileges")
			require.NotZero(t, s.Run("apply").Code)
			source.Exec(strings.Join(regexp.MustCompile(`(GRANT|SET GLOBAL) [^;\n]+`).FindAllString(r.Stdout, -1), ";"))
			s.Must("check")
			s.Must("apply")
		})
	}
}
