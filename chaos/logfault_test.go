//go:build unix

package chaos

import (
	"strings"
	"time"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func walMistakes(a *application) []fault {
	r := a.rig
	const dropPublications = `DO $$ DECLARE name text; BEGIN
		FOR name IN SELECT pubname FROM pg_publication LOOP EXECUTE format('DROP PUBLICATION %I', name); END LOOP;
	END $$;`
	return []fault{
		a.loseLog("drop slot in", func() bool {
			return r.source.Try(`SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots`) == nil
		}),
		a.mistake("drop publication in", "source", r.source, dropPublications+transfer, r.apply),
	}
}

func binlogMistakes(a *application) []fault {
	r := a.rig
	return []fault{
		a.loseLog("purge binlogs in", func() bool {
			r.source.Exec(`FLUSH BINARY LOGS`)
			logs := linesOf(r.source, `SHOW BINARY LOGS`)
			latest, _, _ := strings.Cut(logs[len(logs)-1], "|")
			r.source.Exec(`PURGE BINARY LOGS TO '` + latest + `'`)
			return !strings.Contains(r.source.Text(`SHOW BINARY LOGS`), "\n")
		}),
		a.loseLog("reset binlog in", func() bool { return r.source.Try(r.engine.resetLog) == nil }),
		a.mistake("log statements in", "source", r.source, `SET binlog_format = STATEMENT;`+transfer, unasked),
	}
}

// loseLog makes changes while the hub is cut off, and discards the log that holds them.
// A server refuses that until it has noticed that the reader is gone.
func (a *application) loseLog(kind string, discard func() (done bool)) fault {
	r := a.rig
	return fault{kind: kind, part: "source", needsFlow: true, strike: func() func() {
		reconnect := r.hub.links["source"].cut()
		defer reconnect()
		a.alter(r.source, transfer)
		testenv.Until(r, "the log is discarded", discard)
		return a.greenMeansEqual
	}}
}

// readerFaults strike the process that reads the log, and require a second one to take over.
func (r *rig) readerFaults() []fault {
	beside := func(kind string, limit time.Duration, strike, mend func(*testsite.Process)) fault {
		return fault{kind: kind, part: "hub", needsFlow: true, onProcess: true, strike: func() func() {
			reader, address := r.hub.process, testsite.FreeAddress(r)
			second := r.hub.Start("--listen", address)
			r.serveBy(second, address)
			strike(reader)
			r.flowsWithin(limit, "without the process that read the log")
			return func() {
				mend(reader)
				r.serveBy(reader, r.hub.Address)
				second.Stop()
			}
		}}
	}
	kill := beside("kill the reader of", resumeLimit, (*testsite.Process).Kill, (*testsite.Process).Restart)
	if r.replicas[0].engine == sqlite { // nothing can take a file's lock from a frozen process
		return []fault{kill}
	}
	// If it freezes while it logs a batch, the store waits 15 s before it frees the locks.
	return []fault{kill, beside("freeze the reader of", 2*resumeLimit, (*testsite.Process).Freeze, (*testsite.Process).Thaw)}
}

// serveBy moves the consumers' feeds to another of the hub's processes.
func (r *rig) serveBy(p *testsite.Process, address string) {
	r.hub.process = p
	for _, feed := range r.linksTo("hub") {
		feed.leadTo(address)
		reconnect := feed.cut()
		reconnect()
	}
}
