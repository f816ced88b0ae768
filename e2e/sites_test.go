//go:build unix

package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const (
	eastHub = `
store: ${STORE}
hubs:
  runeast: {source: "${EAST}", entities: {seat: {table: seat}}, grants: {all: {token: token-for-the-east}}}
`
	westHub = `
  runwest: {source: "${WEST}", entities: {seat: {table: seat}}, grants: {all: {token: token-for-the-west}}}
subscribers:
  copy: {hub: runwest, target: "${TARGET}", rules: [{entity: seat}]}
`
)

func TestAProcessFollowsHubsAsTheyComeAndGo(t *testing.T) {
	t.Parallel()
	east, west, target := testenv.Postgres(t), testenv.Postgres(t), testenv.Postgres(t)
	east.Exec(seatTable)
	west.Exec(seatTable + `INSERT INTO seat VALUES (1, 'ada')`)
	target.Exec(seatTable)
	s := testsite.New(t, eastHub, testsite.Var("STORE", testenv.Postgres(t).URL),
		testsite.Var("EAST", east.URL), testsite.Var("WEST", west.URL), testsite.Var("TARGET", target.URL))
	require.Contains(t, s.Run("run").Stderr, "run: tidings apply")
	process := s.Up()

	s.Rewrite(eastHub + westHub)
	s.Must("apply")
	testenv.Until(t, "the new hub is served", func() bool {
		return s.Get("/v1/applied/copy", "token-for-the-west").Status == http.StatusOK
	})
	require.Equal(t, "ada", target.Text(`SELECT who FROM seat`))
	require.Equal(t, http.StatusOK, s.Get("/v1/hub", "token-for-the-east").Status)
	require.Equal(t, http.StatusOK, s.Get("/hubs/runwest/v1/hub", "token-for-the-west").Status)
	require.Equal(t, http.StatusUnauthorized, s.Get("/hubs/runwest/v1/hub", "token-for-the-east").Status)

	s.Must("uninstall", "--hub", "runeast")
	process.AwaitLog("the site has left the store")
	require.Equal(t, http.StatusNotFound, s.Get("/hubs/runeast/v1/hub", "token-for-the-east").Status)
	west.Exec(`UPDATE seat SET who = 'bo'`)
	testenv.Until(t, "the other hub flows", func() bool { return target.Text(`SELECT who FROM seat`) == "bo" })
}
