package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tidings/tidings/internal/localserver"
)

func peers(l *lab) {
	plain := l.plain()
	l.once(l.ctx, "lone", lone)
	for _, peer := range []struct {
		name     string
		link     func(*lab, *localserver.Postgres, *pair)
		settings []string
	}{
		{"Bucardo", bucardo, nil},
		{"Londiste", londiste, nil},
		{"logical replication", logical, []string{"wal_level=logical", "wal_retrieve_retry_interval=100ms"}},
	} {
		l.part(peer.name, func(l *lab) {
			pg := l.postgres(peer.settings...)
			p := newPair(newWork(l.size(usualBacklog)), l.database(pg, "source"), l.database(pg, "target"))
			p.fill(p.source)
			p.fill(p.target)
			peer.link(l, pg, p)
			samples := p.probes()
			p.pause()
			l.sleep(2 * time.Second) // a pause takes effect in the background
			p.pileUp(p.source, p.rows)
			l.require(!p.has(p.rows+1), "it went on during the pause")
			rate := float64(p.rows) / p.catchUp(p.hasLast, func() {}).Seconds()
			l.report(grouped(p.rows)+" changes, source to target", "%s changes/s", grouped(rate))
			l.report("one change, commit to target", "%s", spread(samples))
			if plain > 0 && l.plainMedian > 0 {
				l.report("tidings beside it", "%.2f times the rate, %.2f times the median", plain/rate, l.plainMedian.Seconds()/percentile(samples, 50).Seconds())
			}
		})
	}
}

func (l *lab) find(program string) string {
	path, err := localserver.Program(program)
	l.check(err)
	return path
}

// logical is the limit, since it has no routing, broker or rules. Its commits are made durable too.
func logical(_ *lab, _ *localserver.Postgres, p *pair) {
	p.source.exec("CREATE PUBLICATION students FOR TABLE student", "SELECT pg_create_logical_replication_slot('students', 'pgoutput')")
	p.target.exec(fmt.Sprintf(`CREATE SUBSCRIPTION students CONNECTION '%s' PUBLICATION students
		WITH (create_slot = false, copy_data = false, synchronous_commit = on)`, string(p.source.url)))
	p.pause = func() { p.target.exec("ALTER SUBSCRIPTION students DISABLE") }
	p.resume = func() { p.target.exec("ALTER SUBSCRIPTION students ENABLE") }
}

// londiste is tuned for latency: its ticker and its worker both look every 0.1 s.
func londiste(l *lab, pg *localserver.Postgres, p *pair) {
	program, ticker := l.find("londiste"), l.find("pgqd")
	cluster := fmt.Sprintf("host=127.0.0.1 port=%d user=postgres", pg.Port)
	for _, node := range []string{"source", "target"} {
		l.write(node+".ini", fmt.Sprintf("[londiste]\njob_name = %[1]s\ndb = %[2]s dbname=%[1]s\nqueue_name = students\nloop_delay = 0.1\npidfile = %[1]s.pid\n", node, cluster))
	}
	l.write("pgqd.ini", "[pgqd]\nbase_connstr = "+cluster+"\ndatabase_list = source\nticker_period = 0.1\nsyslog = 0\n")
	l.must(program, "source.ini", "create-root", "source", cluster+" dbname=source")
	l.must(program, "target.ini", "create-leaf", "target", cluster+" dbname=target", "--provider="+cluster+" dbname=source")
	p.source.exec("UPDATE pgq.queue SET queue_ticker_max_lag = '0.1 s'")
	l.spawn(ticker, "pgqd.ini")
	var worker *process
	p.pause, p.resume = func() { worker.stop() }, func() { worker = l.spawn(program, "target.ini", "worker") }
	p.resume()
	l.must(program, "source.ini", "add-table", "student")
	l.until("the leaf hears of the table", 100*time.Millisecond, func() bool { return p.target.number("SELECT count(*) FROM londiste.table_info") == 1 })
	l.must(program, "target.ini", "add-table", "student", "--expect-sync")
}

// bucardo has its default settings, and is woken by NOTIFY.
func bucardo(l *lab, pg *localserver.Postgres, p *pair) {
	program, port := l.find("bucardo"), strconv.Itoa(pg.Port)
	as := func(user string, args ...string) []string {
		return slices.Concat([]string{program}, args, []string{"--dbhost", "127.0.0.1", "--dbport", port, "--dbuser", user, "--dbname", user})
	}
	control := func(args ...string) { l.must(as("bucardo", args...)...) }
	l.must(as("postgres", "install", "--batch", "--piddir", l.folder)...)
	control("set", "reason_file="+l.folder+"/reason", "warning_file="+l.folder+"/warning", "log_conflict_file="+l.folder+"/conflict")
	for _, name := range []string{"source", "target"} {
		control("add", "db", name+"_db", "dbname="+name, "host=127.0.0.1", "port="+port, "user=postgres")
	}
	control("add", "table", "student", "db=source_db", "relgroup=students")
	control("add", "sync", "students", "relgroup=students", "dbs=source_db:source,target_db:target")

	// It makes itself a daemon, which ends when told to, and then removes its pid file.
	running := func() bool {
		_, err := os.Stat(filepath.Join(l.folder, "bucardo.mcp.pid"))
		return !errors.Is(err, os.ErrNotExist)
	}
	l.cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		err := l.command(ctx, as("bucardo", "stop")...)
		for ; err == nil && running(); err = ctx.Err() {
			time.Sleep(100 * time.Millisecond)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "Bucardo may still be running:", err)
		}
	})
	control("start", "--log-destination", l.folder)
	l.until("Bucardo runs", 100*time.Millisecond, running)
	p.pause = func() { control("pause", "students") }
	p.resume = func() { control("resume", "students"); control("kick", "students") }
}
