//go:build unix

package chaos

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestThreeProcessesBehindAPoolerRestartInTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t, servers{pooled: true})
	addresses := []string{r.hub.Address, testsite.FreeAddress(t), testsite.FreeAddress(t)}
	processes := []*testsite.Process{r.hub.process, r.hub.Start("--listen", addresses[1]), r.hub.Start("--listen", addresses[2])}
	r.far.links["hub"].leadTo(addresses...)
	app := r.startApplication(1)
	assert.Len(t, r.hub.Status().Processes, 3)

	for i, p := range processes {
		r.hub.process = processes[(i+1)%3]
		p.Stop()
		r.flowsSoon("after a stop")
		p.Restart()
	}
	processes[1].Kill()
	r.flowsSoon("after a kill")
	app.check()
}

func TestAFrozenProcessDoesNotHoldUpTheOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, servers{})
	other := r.hub.Start("--listen", testsite.FreeAddress(t))
	app := r.startApplication(2)
	for range setting(t, "FREEZES", 2) {
		r.flows()
		other.Freeze()
		r.flowsSoon("beside a frozen process")
		other.Thaw() // and goes on with steps that are long past
	}
	app.check()
}

func TestTwoHubsShareABrokerAStoreAndANamespace(t *testing.T) {
	t.Parallel()
	shared := servers{store: testenv.Postgres(t)}
	rigs := []*rig{newRig(t, shared), newRig(t, shared)} // with the same entity, grant and subscribers
	apps := []*application{rigs[0].startApplication(1), rigs[1].startApplication(2)}
	testenv.Until(t, "both applications have written", func() bool { return min(apps[0].commits.Load(), apps[1].commits.Load()) > 20 })
	for i, r := range rigs {
		apps[i].check()
		apps[i].stop()
		for _, n := range []*node{r.hub, r.far} {
			status := n.Status()
			assert.Len(t, status.Processes, 1)
			assert.Zero(t, status.Subscribers[0].Skipped, "foreign messages")
		}
	}
	rigs[0].hub.process.Stop()
	rigs[0].hub.Must("uninstall")
	rigs[1].flows()
}
