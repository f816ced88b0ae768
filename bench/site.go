package main

import (
	"fmt"
	"net"
	"time"

	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// site is one tidings process with its three servers.
type site struct {
	*lab
	pg      *testenv.OwnPostgres
	broker  *localserver.Mosquitto
	tidings *testsite.Site
	process *testsite.Process // the latest "tidings run"
}

func (l *lab) site(postgresSettings ...string) *site {
	s := &site{lab: l, pg: l.postgres(postgresSettings...)}
	temporal := testenv.PrivateTemporal(l)
	s.broker = testenv.PrivateBroker(l, localserver.MosquittoOptions{})
	// Site.Wait allows half of a command's time.
	s.tidings = testsite.New(l, "", testsite.Temporal(temporal), testsite.Broker(s.broker.URL()), testsite.CommandTimeout(2*l.timeout()))
	return s
}

// hub starts the definitions of a hub, and ends inside its entities.
func hub(source *database) string {
	return fmt.Sprintf(`
hub:
  name: edu
  topic_prefix: ""
  source: %s
  entities:
    student: {table: student, scope: [city, district, school]}
`, string(source.url))
}

// copyTo starts the definition of a subscriber, and ends inside its rules.
func copyTo(target *database) string {
	return fmt.Sprintf(`
subscribers:
  copy:
    target: %s
    rules:
      - entity: student
`, string(target.url))
}

// apply writes the config file and applies it.
func (s *site) apply(definitions string) {
	s.tidings.Rewrite(definitions)
	s.tidings.Must("apply")
}

// start does not wait until the process listens, so that a measurement can include the start.
func (s *site) start() { s.process = s.watch(s.tidings.Spawn("run")) }

func (s *site) stop() { s.terminate(s.process) }

func (s *site) awaitListening() {
	s.until("tidings listens", 10*time.Millisecond, func() bool {
		conn, err := net.Dial("tcp", s.tidings.Address)
		return err == nil && conn.Close() == nil
	})
}

func (s *site) wait() {
	s.awaitListening()
	s.tidings.Wait()
}

// up applies definitions, and returns after the first load.
func (s *site) up(definitions string) {
	s.apply(definitions)
	s.start()
	s.wait()
}

// usage is CPU seconds.
type usage struct{ tidings, postgres, temporal, broker float64 }

func (s *site) usageSince(before usage) usage {
	return usage{
		tidings:  s.cpuSeconds(s.process.PID()) - before.tidings,
		postgres: s.cpuSeconds(s.pg.PID()) - before.postgres,
		temporal: s.cpuSeconds(s.tidings.Temporal.PID()) - before.temporal,
		broker:   s.cpuSeconds(s.broker.PID()) - before.broker,
	}
}

func (u usage) times(factor float64, unit string) string {
	return fmt.Sprintf("tidings %.1[1]f%[5]s, PostgreSQL %.1[2]f%[5]s, Temporal %.1[3]f%[5]s, broker %.1[4]f%[5]s",
		u.tidings*factor, u.postgres*factor, u.temporal*factor, u.broker*factor, unit)
}
