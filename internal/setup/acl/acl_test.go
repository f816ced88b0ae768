package acl_test

import (
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/setup/acl"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestMain(m *testing.M) { testsite.Main(m) }

const province = `
mqtt: {url: "tcp://127.0.0.1:1883", username: the hub, password: "pass:word"}
hub:
  name: edu
  source: postgres://db/edu
  topic_prefix: p/
  entities: {student: {table: student}, teacher: {table: teacher}}
  grants:
    s101: {token: s101-0123456789abcdef, scope: 5101/07/101, entities: [student]}
    hides: {token: hides-0123456789abcdef, hide: {student: [name]}}
    d07: {token: d07-0123456789abcdef, scope: 5101/07}
    武侯.1: {token: "令牌, \"0123456789\"", scope: '5101/a "b" \ %25u %23 $${clientid} 区 '}
`

func load(t *testing.T, text string) *config.File {
	path := filepath.Join(t.TempDir(), "tidings.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	file, err := config.Load(path)
	require.NoError(t, err)
	return file
}

func accountsOf(t *testing.T, text string) []acl.Account {
	accounts, err := acl.Accounts(load(t, text))
	require.NoError(t, err)
	return accounts
}

func brokerFor(t *testing.T, accounts []acl.Account) *localserver.Mosquitto {
	passwords, err := acl.MosquittoPasswords(accounts)
	require.NoError(t, err)
	for _, a := range accounts {
		require.NotContains(t, passwords, string(a.Password))
	}
	return testenv.PrivateBroker(t, localserver.MosquittoOptions{PasswordFile: passwords, ACL: acl.MosquittoRules(accounts)})
}

// member is an account that has subscribed to everything.
type member struct {
	*client.Connection
	t     *testing.T
	mu    sync.Mutex
	heard []string
}

func join(t *testing.T, broker *localserver.Mosquitto, a acl.Account) *member {
	m := &member{t: t}
	var err error
	m.Connection, err = client.Broker{URL: string(broker.URL()), Username: a.Name, Password: string(a.Password)}.Connect(t.Context(),
		func(topic string, _ []byte) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.heard = append(m.heard, topic)
		})
	require.NoError(t, err)
	t.Cleanup(m.Close)
	require.NoError(t, m.Follow(t.Context(), []string{"#"}))
	return m
}

func (m *member) send(topics ...string) {
	for _, topic := range topics {
		require.NoError(m.t, m.Await(m.t.Context(), m.Publish(topic, 1, true, "x")))
	}
}

// before returns what came before a topic. Mosquitto keeps one publisher's order.
func (m *member) before(last string) (heard []string) {
	testenv.Until(m.t, last, func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		at := slices.Index(m.heard, last)
		heard = slices.Clone(m.heard[:max(at, 0)])
		return at >= 0
	})
	return heard
}

func TestMosquittoKeepsEachGrantToItsScope(t *testing.T) {
	t.Parallel()
	accounts := accountsOf(t, province)
	broker := brokerFor(t, accounts)
	hub, school, district, odd := join(t, broker, accounts[0]), join(t, broker, accounts[1]), join(t, broker, accounts[2]), join(t,
		broker, accounts[3])

	const marker = "p/_tidings/edu/marker"
	oddScope := string(wire.NewScope("5101", `a "b" \ %u # ${clientid} 区 `))
	own := []string{"p/student/5101/07/101", "p/student/5101/07/101/3", marker + "/5101/07/101"}
	near := []string{"p/teacher/5101/07/101", "p/student/5101/07/102", "p/student/5101/07/1010", "p/student/5101/07", marker +
		"/5101/07/102", marker + "/5101/07"}
	far := []string{"p/student/5101/070/101", "p/student/5101", "p/student", marker, marker + "/5101", marker + "/5101/08",
		"p/student/5101/a"}
	const end = "p/student/5101/07/101/end"

	school.send("p/student/5101/07/101/forged", marker+"/5101/07/101/forged", "elsewhere")
	hub.send("p/unknown/5101/07/101", "student/5101/07/101")
	hub.send(slices.Concat(own, near, far, []string{end, "p/teacher/" + oddScope})...)

	assert.Equal(t, slices.Concat(own, near, far), hub.before(end), "only the hub publishes, and only its own topics")
	assert.Equal(t, own, school.before(end))
	assert.Equal(t, slices.Concat(own, near), district.before(end))
	assert.Empty(t, odd.before("p/teacher/"+oddScope))

	late := join(t, broker, accounts[1])
	hub.send(end + "/again")
	assert.ElementsMatch(t, append(own, end), late.before(end+"/again"), "what is retained obeys the same rules")

	for _, stranger := range []client.Broker{{}, {Username: "s101", Password: string(accounts[2].Password)},
		{Username: "s102", Password: "x"}} {
		stranger.URL = string(broker.URL())
		_, err := stranger.Connect(t.Context(), nil)
		assert.ErrorContains(t, err, "not Authorized")
	}
}

func TestSealedHubsShareTheFirstLevelButNotMarkers(t *testing.T) {
	t.Parallel()
	accounts := accountsOf(t, province+"  sealed: {secret: 0123456789abcdef0123456789abcdef}")
	broker := brokerFor(t, accounts)
	hub, school := join(t, broker, accounts[0]), join(t, broker, accounts[1])
	const marker = "p/_tidings/edu/marker/5101/07/"
	hub.send("p/student/5102", "p/student", "p/teacher/5101", marker+"102", "p/student/5101", marker+"101")
	assert.Equal(t, []string{"p/student/5101"}, school.before(marker+"101"))
}

func TestTheHubsOwnSubscribersMayHaveAnAccountThatOnlyReads(t *testing.T) {
	t.Parallel()
	text := strings.Replace(province, "username:", "subscribers: {username: reader, password: x}, username:", 1)
	accounts := accountsOf(t, text+"subscribers: {copy: {target: 'sqlite:///copy', rules: [{entity: student}]}}")
	assert.Equal(t, acl.Account{Name: "reader", Password: "x",
		Filters: []string{"p/student/#", "p/teacher/#", "p/_tidings/edu/marker/#"}}, accounts[1])
}

func TestEMQXRules(t *testing.T) {
	t.Parallel()
	const odd = `/5101/a \"b\" \\ %25u %23 ${$}{clientid} 区 /#"/utf8>>`
	assert.Equal(t, `%% Made by: tidings acl emqx. The first rule that matches decides.
{allow, {username, "the hub"}, all, ["p/student/#", "p/teacher/#", "p/_tidings/edu/#"]}.
{allow, {username, "s101"}, subscribe, ["p/student/5101/07/101/#", "p/_tidings/edu/marker/5101/07/101/#"]}.
{allow, {username, "d07"}, subscribe, ["p/student/5101/07/#", "p/teacher/5101/07/#", "p/_tidings/edu/marker/5101/07/#"]}.
{allow, {username, <<"武侯.1"/utf8>>}, subscribe, [<<"p/student`+odd+`, <<"p/teacher`+odd+`, <<"p/_tidings/edu/marker`+odd+`]}.
{deny, all}.
`, acl.EMQXRules(accountsOf(t, province)))
}

func TestEMQXUsers(t *testing.T) {
	t.Parallel()
	rows, err := csv.NewReader(strings.NewReader(acl.EMQXUsers(accountsOf(t, province)))).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 5)
	salt := rows[1][2]
	assert.Equal(t, []string{"the hub", fmt.Sprintf("%x", sha256.Sum256([]byte("pass:word"+salt))), salt, "false"}, rows[1])
	assert.NotEqual(t, salt, rows[2][2])
}

func TestAccountsRefuseWhatWouldWidenARule(t *testing.T) {
	t.Parallel()
	for username, want := range map[string]string{
		"d07":                `has the name of the hub's own account`,
		`"hub\ntopic #"`:     "mqtt.username: cannot be written",
		`"hub:$7$1$abc$def"`: "mqtt.username: cannot be written",
	} {
		_, err := acl.Accounts(load(t, strings.Replace(province, "the hub", username, 1)))
		assert.ErrorContains(t, err, want)
	}
}
