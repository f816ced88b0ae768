package main

import (
	"fmt"
	"net"
	"time"

	"github.com/tidings/tidings/internal/localserver"
)

// site is one tidings process with its three servers.
type site struct {
	*lab
	pg       *localserver.Postgres
	temporal *localserver.Temporal
	broker   *localserver.Mosquitto
	address  string
	tidings  *process
}

func (l *lab) site(postgresSettings ...string) *site {
	s := &site{lab: l, pg: l.postgres(postgresSettings...)}
	var err error
	s.temporal, err = localserver.StartTemporal(l.ctx, localserver.TemporalOptions{})
	l.check(err)
	l.cleanup(func() { _ = s.temporal.Close() })
	s.broker, err = localserver.StartMosquitto(l.ctx, localserver.MosquittoOptions{})
	l.check(err)
	l.cleanup(func() { _ = s.broker.Close() })
	port, err := localserver.FreePort(0)
	l.check(err)
	s.address = fmt.Sprint("127.0.0.1:", port)
	return s
}

// hub starts the definitions of a hub, and ends inside its entities.
func hub(source *database) string {
	return fmt.Sprintf(`
hub:
  name: edu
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
	s.write("tidings.yaml", fmt.Sprintf("temporal: {address: %q}\nmqtt: {url: %q}\nlisten: %s\n%s", s.temporal.Address, string(s.broker.URL()), s.address, definitions))
	s.must(s.program, "apply")
}

func (s *site) start() { s.tidings = s.spawn(s.program, "run") }

func (s *site) stop() { s.tidings.stop() }

func (s *site) awaitListening() {
	s.until("tidings listens", 10*time.Millisecond, func() bool {
		conn, err := net.Dial("tcp", s.address)
		return err == nil && conn.Close() == nil
	})
}

func (s *site) wait() {
	s.awaitListening()
	s.must(s.program, "wait", "--timeout", max(s.span(patience), 2*time.Minute).String())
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
		s.cpuSeconds(s.tidings.pid) - before.tidings, s.cpuSeconds(s.pg.PID()) - before.postgres,
		s.cpuSeconds(s.temporal.PID()) - before.temporal, s.cpuSeconds(s.broker.PID()) - before.broker,
	}
}

func (u usage) times(factor float64, unit string) string {
	return fmt.Sprintf("tidings %.1[1]f%[5]s, PostgreSQL %.1[2]f%[5]s, Temporal %.1[3]f%[5]s, broker %.1[4]f%[5]s",
		u.tidings*factor, u.postgres*factor, u.temporal*factor, u.broker*factor, unit)
}
