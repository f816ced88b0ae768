// Command bench measures the built program, as a process, against private servers on loopback.
// It prints a Markdown table. CPU and memory come from /proc, so it needs Linux.
//
//	go run ./bench [-scale 0.1] [all | NAME...]
//
// Of a scenario with parts, NAME:PART runs only that part, as in targets:MySQL.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidings/tidings/internal/store/keyfile"
)

type scenario struct {
	name      string
	byDefault bool // it runs when none is named
	run       func(*lab)
	about     string
}

var scenarios = []scenario{
	{name: "backlog", byDefault: true, run: backlog, about: "rate, memory and CPU while 200,000 changes drain"},
	{name: "lone", byDefault: true, run: lone, about: "one change from its commit to the target"},
	{name: "steady", byDefault: true, run: steady, about: "latency at 2,000 changes a second"},
	{name: "capture", byDefault: true, run: capture, about: "what the triggers cost the application, beside PgQ's"},
	{name: "log-paused", byDefault: true, run: logPaused, about: "what each capture costs the application while the hub is stopped"},
	{name: "log-running", byDefault: true, run: logRunning, about: "the same while the hub runs, beside logical replication"},
	{name: "log-backlog", byDefault: true, run: logBacklog, about: "100,000 changes under each capture"},
	{name: "log-lone", byDefault: true, run: logLone, about: "one change under each capture"},
	{name: "idle", byDefault: true, run: idle, about: "CPU and workflows with nothing to do"},
	{name: "peers", byDefault: true, run: peers, about: "Bucardo, Londiste and logical replication on the same work"},
	{name: "peers-load", byDefault: true, run: peersLoad, about: "a first load and its store, beside logical replication's copy"},
	{name: "foreign-keys", byDefault: true, run: foreignKeys, about: "a first load into tables with foreign keys, and into new ones"},
	{name: "migration", byDefault: true, run: migration, about: "live changes while another table of 200,000 rows gains a column"},
	{name: "load", run: load, about: "a first load of 1,000,000 rows, beside live changes"},
	{name: "growth", run: growth,
		about: "ten times the table and the backlog, a transaction of 1,000,000 rows, a large archive"},
	{name: "hubs", run: hubs, about: "CPU, memory and connections of twenty idle hubs in one process"},
	{name: "history", run: history, about: "what a batch costs Temporal, and how many batches a trickle makes"},
	{name: "hosted", run: hosted, about: "1,000 subscribers in one process: idle cost, and the time to reach them all"},
	{name: "schools", run: schools, about: "5,000 schools in place of 500"},
	{name: "open-transaction", run: openTransaction, about: "a transaction left open for two minutes under load"},
	{name: "mariadb", run: mariaDB, about: "MariaDB as the source"},
	{name: "targets", run: targets, about: "each kind of target, through ten mapped columns"},
	{name: "verify", run: verify, about: "the rate and memory of tidings verify"},
	{name: "tables", run: tables, about: "530 tables with 14,400 column rules"},
	{name: "consumers", run: consumers, about: "2,000 library consumers, half on MQTT and half long-polling"},
	{name: "sealing", run: sealing, about: "what sealed topics cost"},
	{name: "events", run: events, about: "the rate of events, and how late scheduled ones are"},
}

func main() {
	list := flag.Bool("list", false, "list the scenarios")
	scale := flag.Float64("scale", 1, "multiplies every size and span")
	program := flag.String("program", os.Getenv("TIDINGS_BIN"), "a built tidings; by default ./cmd/tidings is built")
	flag.Parse()
	names, parts := splitParts(flag.Args())
	chosen, err := choose(names)
	if !(*scale > 0 && *scale <= 100) {
		err = errors.New("-scale must be above 0 and at most 100")
	}
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	case *list:
		for _, s := range scenarios {
			fmt.Printf("%-17s %s%s\n", s.name, s.about, map[bool]string{true: " (default)"}[s.byDefault])
		}
	default:
		if err := measure(chosen, parts, *program, *scale); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
			os.Exit(1)
		}
	}
}

// splitParts returns the scenarios that the arguments name, and the parts that they name of each.
func splitParts(arguments []string) (names []string, parts map[string][]string) {
	parts = map[string][]string{}
	for _, argument := range arguments {
		name, part, hasPart := strings.Cut(argument, ":")
		names = append(names, name)
		if hasPart {
			parts[name] = append(parts[name], part)
		}
	}
	return names, parts
}

func choose(names []string) (chosen []scenario, err error) {
	for _, name := range names {
		if name != "all" && !slices.ContainsFunc(scenarios, func(s scenario) bool { return s.name == name }) {
			return nil, fmt.Errorf("there is no scenario %q; -list names them, and flags go before names", name)
		}
	}
	for _, s := range scenarios {
		if len(names) == 0 && s.byDefault || slices.Contains(names, "all") || slices.Contains(names, s.name) {
			chosen = append(chosen, s)
		}
	}
	return chosen, nil
}

func measure(chosen []scenario, parts map[string][]string, program string, scale float64) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	defer stop()
	folder, err := os.MkdirTemp("", "tidings-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	if err := os.Setenv(keyfile.Variable, filepath.Join(folder, "key")); err != nil {
		return err
	}
	if err := os.Setenv("TIDINGS_BIN", program); err != nil { // testsite builds the program if this is empty
		return err
	}
	r := &run{root: folder, scale: scale, parts: parts, done: map[string]bool{}}
	fmt.Printf("%s Scale %g.\n\n| scenario | figure | value |\n| --- | --- | --- |\n", machine(ctx), scale)
	start := time.Now()
	for _, s := range chosen {
		r.once(ctx, s.name, s.run)
	}
	fmt.Fprintf(os.Stderr, "\nThe run took %s.\n", time.Since(start).Round(time.Second))
	if len(r.failed) > 0 {
		return fmt.Errorf("%q failed", r.failed)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return r.checkPartsRan()
}
