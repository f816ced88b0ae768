package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func peers(l *lab) {
	plain := l.plain()
	l.once(l.ctx, "lone", lone)
	for _, peer := range []struct {
		name     string
		link     func(*lab, *testenv.OwnPostgres, *pair)
		settings []string
	}{
		{"Bucardo", bucardo, nil},
		{"Londiste", londiste, nil},
		{"logical replication", logical, logicalSettings},
	} {
		l.part(peer.name, func(l *lab) {
			pg := l.postgres(peer.settings...)
			p := newPair(newWork(l.size(usualBacklog)), l.database(pg), l.database(pg))
			p.fill(p.source)
			p.fill(p.target)
			peer.link(l, pg, p)
			samples := p.probes()
			p.pause()
			l.sleep(2 * time.Second) // a pause takes effect in the background
			p.buildBacklog(p.source, p.rows)
			l.require(!p.has(p.rows+1), "it went on during the pause")
			rate := float64(p.rows) / p.catchUp(p.hasLast, func() {}).Seconds()
			l.report(grouped(p.rows)+" changes, source to target", "%s changes/s", grouped(rate))
			l.report("one change, commit to target", "%s", spread(samples))
			if plain > 0 && l.plainMedian > 0 {
				l.report("tidings beside it", "%.2f times the rate, %.2f times the median",
					plain/rate, l.plainMedian.Seconds()/percentile(samples, 50).Seconds())
			}
		})
	}
}

// runner returns a runner of a peer's program. The scenario is skipped if that is not installed.
func (l *lab) runner(program string) *testsite.Runner {
	runner := testsite.NewRunner(l, testenv.Program(l, program))
	return &runner
}

func (l *lab) write(folder, name, text string) {
	l.check(os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
}

// logical is the limit, since it has no routing, broker or rules. Its commits are made durable too.
func logical(_ *lab, _ *testenv.OwnPostgres, p *pair) {
	subscribe(p, false)
	p.pause = func() { p.target.exec("ALTER SUBSCRIPTION students DISABLE") }
	p.resume = func() { p.target.exec("ALTER SUBSCRIPTION students ENABLE") }
}

func subscribe(p *pair, copyData bool) {
	p.source.exec("CREATE PUBLICATION students FOR TABLE student", "SELECT pg_create_logical_replication_slot('students', 'pgoutput')")
	p.target.exec(fmt.Sprintf(`CREATE SUBSCRIPTION students CONNECTION '%s' PUBLICATION students
		WITH (create_slot = false, copy_data = %t, synchronous_commit = on)`, string(p.source.url), copyData))
}

// londiste is tuned for latency: its ticker and its worker both look every 0.1 s.
func londiste(l *lab, pg *testenv.OwnPostgres, p *pair) {
	tool, ticker := l.runner("londiste"), l.runner("pgqd")
	cluster := fmt.Sprintf("host=127.0.0.1 port=%d user=postgres", pg.Port)
	source, target := cluster+" dbname="+p.source.name, cluster+" dbname="+p.target.name
	const nodeConfig = "[londiste]\njob_name = %[1]s\ndb = %[2]s\nqueue_name = students\nloop_delay = 0.1\npidfile = %[1]s.pid\n"
	const tickerConfig = "[pgqd]\nbase_connstr = %s\ndatabase_list = %s\nticker_period = 0.1\nsyslog = 0\n"
	l.write(tool.Folder, "source.ini", fmt.Sprintf(nodeConfig, "source", source))
	l.write(tool.Folder, "target.ini", fmt.Sprintf(nodeConfig, "target", target))
	l.write(ticker.Folder, "pgqd.ini", fmt.Sprintf(tickerConfig, cluster, p.source.name))
	tool.Must("source.ini", "create-root", "source", source)
	tool.Must("target.ini", "create-leaf", "target", target, "--provider="+source)
	p.source.exec("UPDATE pgq.queue SET queue_ticker_max_lag = '0.1 s'")
	l.watch(ticker.Spawn("pgqd.ini"))
	var worker *testsite.Process
	p.pause = func() { l.terminate(worker) }
	p.resume = func() { worker = l.watch(tool.Spawn("target.ini", "worker")) }
	p.resume()
	tool.Must("source.ini", "add-table", "student")
	l.until("the leaf hears of the table", 100*time.Millisecond, func() bool {
		return p.target.number("SELECT count(*) FROM londiste.table_info") == 1
	})
	tool.Must("target.ini", "add-table", "student", "--expect-sync")
}

// bucardo has its default settings, and is woken by NOTIFY.
func bucardo(l *lab, pg *testenv.OwnPostgres, p *pair) {
	tool := l.runner("bucardo")
	folder := tool.Folder
	port := strconv.Itoa(pg.Port)
	as := func(user string, args ...string) []string {
		return slices.Concat(args, []string{"--dbhost", "127.0.0.1", "--dbport", port, "--dbuser", user, "--dbname", user})
	}
	control := func(args ...string) { tool.Must(as("bucardo", args...)...) }
	tool.Must(as("postgres", "install", "--batch", "--piddir", folder)...)
	control("set", "reason_file="+folder+"/reason", "warning_file="+folder+"/warning", "log_conflict_file="+folder+"/conflict")
	control("add", "db", "source_db", "dbname="+p.source.name, "host=127.0.0.1", "port="+port, "user=postgres")
	control("add", "db", "target_db", "dbname="+p.target.name, "host=127.0.0.1", "port="+port, "user=postgres")
	control("add", "table", "student", "db=source_db", "relgroup=students")
	control("add", "sync", "students", "relgroup=students", "dbs=source_db:source,target_db:target")

	// It makes itself a daemon, which ends when told to, and then removes its pid file.
	running := func() bool {
		_, err := os.Stat(filepath.Join(folder, "bucardo.mcp.pid"))
		return !errors.Is(err, os.ErrNotExist)
	}
	l.Cleanup(func() {
		stop := tool.Run(as("bucardo", "stop")...)
		deadline := time.Now().Add(30 * time.Second)
		for running() && time.Now().Before(deadline) {
			time.Sleep(100 * time.Millisecond)
		}
		if running() {
			l.Logf("Bucardo may still be running:\n%s", stop.Output())
		}
	})
	control("start", "--log-destination", folder)
	l.until("Bucardo runs", 100*time.Millisecond, running)
	p.pause = func() { control("pause", "students") }
	p.resume = func() {
		control("resume", "students")
		control("kick", "students")
	}
}
