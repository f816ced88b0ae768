//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// twoWays also shows that names need not be ASCII.
const twoWays = `
store: ${SOURCE}
hubs:
  东: {source: "${SOURCE}", entities: {seat: {table: seat}}}
  西: {source: "${TARGET}", entities: {seat: {table: seat}}}
subscribers:
  往: {hub: 东, target: "${TARGET}", rules: [{entity: seat}]}
  返: {hub: 西, target: "${SOURCE}", rules: [%s]}
`

// This runs apart from the other tests, which could slow the loop so much that it is no longer taken for one.
func TestALoopOfTwoHubsIsRefusedOrDiesOut(t *testing.T) {
	x, y := testenv.Postgres(t), testenv.Postgres(t)
	x.Exec(seatTable)
	y.Exec(seatTable)
	siteWith := func(rule string) *testsite.Site {
		return testsite.New(t, fmt.Sprintf(twoWays, rule), testsite.Var("SOURCE", x.URL), testsite.Var("TARGET", y.URL))
	}
	fails(t, siteWith(`{entity: seat}`).Run("apply"), 2, "subscribers.往", "subscribers.返", "in a loop")

	s := siteWith(`{entity: seat, columns: {id: id, who: who + "+"}}`)
	s.Up()
	x.Exec(`INSERT INTO seat VALUES (1, '')`)
	isParked := func() bool { return strings.Contains(s.Run("parked", "list").Stdout, "round a loop") }
	require.Eventually(t, isParked, 8*time.Minute, 2*time.Second)
	before := x.Text(seats)
	s.Must("wait", "--allow-parked")
	s.Must("wait", "--allow-parked")
	require.Equal(t, before, x.Text(seats))
}
