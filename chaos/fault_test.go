//go:build unix

package chaos

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// fault breaks one part until it is mended.
type fault struct {
	kind, part string
	needsFlow  bool // so it cannot follow another fault
	onProcess  bool // it stops or freezes one of tidings' processes
	strike     func() (mend func())
}

func (f fault) String() string { return f.kind + " " + f.part }

// faults lists every way in which the suite breaks a rig, in a fixed order.
func faults(a *application, private map[string]*localserver.Process) (all []fault) {
	r := a.rig
	for _, name := range slices.Sorted(maps.Keys(private)) {
		if private[name] != nil {
			all = append(all, serverFaults(a, name, private[name])...)
		}
		all = append(all, linkFaults(name, r.linksTo(name)...)...)
	}
	all = append(all, r.hub.faults("hub", r.linksTo("hub")...)...)
	all = append(all, r.far.faults("subscriber")...)
	all = append(all, r.relay.faults("relay")...)
	all = append(all, r.targetFaults()...)
	all = append(all, mistakes(a)...)
	if r.capture == config.CaptureLog {
		all = append(all, r.readerFaults()...)
	}
	for _, activity := range []string{"Scan", "Transform", "Publish", "MarkNotified", "Write"} {
		all = append(all, r.crash("hub", r.hub, activity, func() {}))
	}
	for _, activity := range []string{"Scan", "Transform", "Write"} {
		all = append(all, r.crash("relay", r.relay, activity, func() {}))
	}
	archive := func() { r.command(r.hub, "archive") }
	return append(all,
		r.crash("subscriber", r.far, "Write", func() {}),
		a.grantBehind("subscriber", r.far, "north"),
		a.grantBehind("relay", r.relay, "relay"),
		r.crash("hub", r.hub, "MoveChanges", archive),
		r.crash("hub", r.hub, "Prune", archive),
		r.crash("hub", r.hub, "Republish", func() { r.command(r.hub, "replay", fmt.Sprint(max(1, r.hub.Status().Hub.Batch-3))) }),
		r.crash("hub", r.hub, "RequestResync", func() {
			_, err := r.temporal.CLI(r.Context(), "workflow", "start", "--task-queue", "tidings-"+r.hub.Hub,
				"--type", "Resync", "--input", "{}")
			require.NoError(r, err)
		}),
		r.crash("hub", r.hub, "Release", func() {}),
		fault{kind: "lose messages in", part: "broker", needsFlow: true, strike: func() func() {
			before := r.tap.lost.Load()
			r.tap.losing.Store(true)
			testenv.Until(r, "messages are lost", func() bool { return r.tap.lost.Load() > before+10 })
			return func() { r.tap.losing.Store(false) }
		}},
	)
}

// targetFaults are those that only some kinds of target can have.
func (r *rig) targetFaults() []fault {
	if _, isWebhook := r.replicas[0].reader.(*service); isWebhook {
		setFailing := func(failing bool) {
			for _, c := range r.replicas {
				c.reader.(*service).failing.Store(failing)
			}
		}
		return []fault{{kind: "answer 503 in", part: "target", strike: func() func() {
			setFailing(true)
			return func() { setFailing(false) }
		}}}
	}
	all := []fault{r.crash("subscriber", r.far, "Compare", func() { r.command(r.far, "verify") })}
	if r.replicas[0].engine != sqlite {
		return all
	}
	for _, c := range r.replicas {
		session := c.db.Session()
		all = append(all, fault{kind: "lock the file of " + c.name + " in", part: "target", strike: func() func() {
			session.Exec(`BEGIN EXCLUSIVE`)
			return func() { session.Exec(`COMMIT`) }
		}})
	}
	return all
}

func serverFaults(a *application, name string, p *localserver.Process) []fault {
	r := a.rig
	excuse := func() {
		if name == "source" {
			a.outages.Add(1)
		}
	}
	return []fault{
		{kind: "kill", part: name, strike: func() func() {
			excuse()
			p.Kill()
			return func() { require.NoError(r, p.Restart(r.Context())); excuse() }
		}},
		{kind: "freeze", part: name, strike: func() func() {
			excuse()
			require.NoError(r, p.Freeze())
			return func() { require.NoError(r, p.Thaw()); excuse() }
		}},
	}
}

func (n *node) faults(name string, inbound ...*link) []fault {
	return append(linkFaults(name, slices.AppendSeq(inbound, maps.Values(n.links))...),
		fault{kind: "kill", part: name, onProcess: true, strike: func() func() { n.process.Kill(); return n.process.Restart }},
		fault{kind: "freeze", part: name, onProcess: true, strike: func() func() { n.process.Freeze(); return n.process.Thaw }},
	)
}

func linkFaults(name string, links ...*link) []fault {
	if len(links) == 0 {
		return nil
	}
	onAll := func(strike func(*link) func()) func() func() {
		return func() func() {
			var mends []func()
			for _, l := range links {
				mends = append(mends, strike(l))
			}
			return func() {
				for _, mend := range mends {
					mend()
				}
			}
		}
	}
	return []fault{{kind: "cut off", part: name, strike: onAll((*link).cut)}, {kind: "partition", part: name, strike: onAll((*link).hold)}}
}

// crash kills a process when an activity has had its effect and Temporal has yet to hear of it.
func (r *rig) crash(name string, n *node, activity string, provoke func()) fault {
	return fault{kind: "crash " + activity + " in", part: name, needsFlow: true, onProcess: true, strike: func() func() {
		n.trap.activity.Store(&activity)
		provoke()
		testenv.Until(r, activity+" completes", func() bool { return n.trap.activity.Load() == nil })
		n.process.Kill()
		return n.process.Restart
	}}
}

// command starts one that must succeed, whatever happens to the process that works for it.
func (r *rig) command(n *node, args ...string) { r.commands = append(r.commands, n.Spawn(args...)) }

func (r *rig) awaitCommands() {
	for _, p := range r.commands {
		result := p.Exit()
		require.Zero(r, result.Code, "%s:\n%s", p, result.Output())
	}
	r.commands = nil
}
