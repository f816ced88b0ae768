package main

import (
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
)

// emitMany formats deliver_at, and the first and last number. A payload is as large as a student.
const emitMany = `SELECT tidings.emit('notice', concat_ws('/', 5101 + n %% 5, 1 + n / 5 %% 10, 101 + n / 50 %% 10),
	jsonb_build_object('n', n, 'text', repeat(md5(n::text), 5)), deliver_at => %s) FROM generate_series(%d, %d) n`

func events(l *lab) {
	plain := l.plain()
	s := l.site()
	count := l.size(usualBacklog)
	p := s.pair(newWork(100))
	p.target.exec("CREATE TABLE notice (id uuid PRIMARY KEY, scope text, data jsonb)")
	s.up(hub(p.source) + "    notice: {events: true}\n    reminder: {events: true}\n" + copyTo(p.target) + "      - entity: notice\n")

	p.pause()
	for first := 1; first < count; first += 100 {
		p.source.exec(postgresWork.beginAsync + "; " + fmt.Sprintf(emitMany, "NULL", first, first+99) + "; COMMIT")
	}
	last := p.source.text("SELECT cid FROM tidings.change ORDER BY id DESC LIMIT 1")
	emitted := p.source.tally("SELECT concat_ws('|', cid, content ->> 'scope', content -> 'data') FROM tidings.change")
	p.equal = func() bool { return p.target.tally("SELECT concat_ws('|', id, scope, data) FROM notice") == emitted }
	arrived := func() bool { return p.target.number("SELECT count(*) FROM notice WHERE id = '"+last+"'") == 1 }
	rate := float64(count) / p.catchUp(arrived, func() {}).Seconds()
	l.report(grouped(count)+" events, source to target",
		"%s events/s%s, %d MB", grouped(rate), versus(rate, plain, "the rate of row changes"), s.peakMB())

	waiting := l.size(100_000)
	p.source.exec(fmt.Sprintf(emitMany, "now() + interval '1 day' + n * interval '1 s'", 1, waiting))
	s.wait()
	samples := lateness(s, p.source)
	p.requireEqual()
	l.report("from deliver_at to an MQTT client, while "+grouped(waiting)+" others wait", "%s", spread(samples))
}

// lateness schedules events 50 ms apart, and listens for them at the broker.
func lateness(s *site, source *database) (samples []time.Duration) {
	var (
		mu   sync.Mutex
		late = map[string]time.Duration{}
	)
	conn, err := client.Broker{URL: string(s.broker.URL())}.Connect(s.ctx, func(_ string, payload []byte) {
		now := time.Now()
		mu.Lock()
		defer mu.Unlock()
		m, err := wire.ParseMessage(payload)
		for _, e := range m.Entries {
			var data struct {
				Due time.Time `json:"due"`
			}
			if _, repeated := late[e.Key.String()]; !repeated && err == nil {
				err = json.Unmarshal(e.Data, &data)
				late[e.Key.String()] = now.Sub(data.Due)
			}
		}
		if err != nil {
			s.fail(err)
		}
	})
	s.check(err)
	defer conn.Close()
	s.check(conn.Follow(s.ctx, []string{"reminder/#"}))
	count := s.count(200)
	source.exec(fmt.Sprintf(`SELECT tidings.emit('reminder', '5101', jsonb_build_object('due', due), deliver_at => due)
		FROM (SELECT now() + interval '3 s' + n * interval '50 ms' FROM generate_series(1, %d) n) times(due)`, count))
	s.until("the scheduled events arrive", 100*time.Millisecond, func() bool {
		mu.Lock()
		defer mu.Unlock()
		samples = samples[:0]
		for _, d := range late {
			samples = append(samples, d)
		}
		return len(samples) == count
	})
	s.require(percentile(samples, 0) >= 0, "an event came before its time")
	return samples
}
