package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const mapped = `
subscribers:
  copy:
    target: %s
    rules:
      - entity: student
        table: pupil
        create: true
        key: [pupil_no]
        columns:
          pupil_no: id
          region: city + "-" + district
          school: school
          label: name + " " + school
          next_grade: grade + 1
          stage: 'grade >= 7 ? "middle" : "primary"'
          address: upper(address)
          born: born
          score: score
          changed: updated_at
`

// These columns are formatted alike by every target, so they are read back and compared with what
// the source computes. tidings verify covers the other three.
var compared = []string{"pupil_no", "region", "school", "label", "next_grade", "stage", "address"}

const expected = `SELECT concat_ws('|', id, city || '-' || district, school, name || ' ' || school, grade + 1,
	CASE WHEN grade >= 7 THEN 'middle' ELSE 'primary' END, upper(address)) FROM student`

// sink is a target, with a way to read it that does not go through tidings.
type sink struct {
	url   config.URL
	pid   int // of its server, if it has one to itself
	has   func(id int) bool
	tally func() tally
}

func targets(l *lab) {
	var plain float64
	changes := l.size(100_000)
	l.part("PostgreSQL, plain", func(l *lab) {
		s := l.site()
		plain = s.reportDrain(grouped(changes)+" changes", s.loaded(newWork(changes)), changes, 0)
	})
	for _, target := range []struct {
		name string
		open func(*site) sink
	}{
		{"PostgreSQL", func(s *site) sink { return sqlSink(s.database(s.pg)) }},
		{"MariaDB", func(s *site) sink { return mySQLSink(s, localserver.StartMariaDB) }},
		{"MySQL", func(s *site) sink { return mySQLSink(s, localserver.StartMySQL) }},
		{"SQLite", sqliteSink},
		{"Redis", redisSink},
		{"OpenSearch", openSearchSink},
	} {
		l.part(target.name, func(l *lab) {
			s := l.site()
			to := target.open(s)
			source := l.database(s.pg)
			p := &pair{work: newWork(changes), source: source, pause: s.stop, resume: s.start, has: to.has}
			p.equal = func() bool { return to.tally() == source.tally(expected) }
			p.fill(source)
			s.up(hub(source) + fmt.Sprintf(mapped, string(to.url)))
			s.reportSinkDrain(to, p, changes, plain)
			s.tidings.Must("verify")
		})
	}
}

// reportSinkDrain is reportDrain, with the processor time that each server spends on a change.
func (s *site) reportSinkDrain(to sink, p *pair, changes int, plain float64) {
	sinkSeconds := func() float64 {
		if to.pid == 0 {
			return 0
		}
		return s.cpuSeconds(to.pid)
	}
	p.pause()
	p.buildBacklog(p.source, changes)
	before := s.usageSince(usage{})
	sinkBefore := sinkSeconds()
	var used usage
	var sinkUsed float64
	took := p.catchUp(p.hasLast, func() {
		used = s.usageSince(before)
		sinkUsed = sinkSeconds() - sinkBefore
	})
	rate := float64(changes) / took.Seconds()
	s.report(grouped(changes)+" changes, ten mapped columns", "%s changes/s%s, %d MB",
		grouped(rate), versus(rate, plain, "the plain rate"), s.peakMB())
	toMicros := 1e6 / float64(changes)
	cpu := used.times(toMicros, " µs")
	if to.pid != 0 {
		cpu += fmt.Sprintf(", target %.1f µs", sinkUsed*toMicros)
	}
	s.report("CPU for a change", "%s", cpu)
}

func mySQLSink(s *site, start testenv.MySQLStarter) sink {
	var server *localserver.MySQL
	to := sqlSink(s.mySQL(func(ctx context.Context, options localserver.Options) (_ *localserver.MySQL, err error) {
		server, err = start(ctx, options)
		return server, err
	}))
	to.pid = server.PID()
	return to
}

func sqlSink(db *database) sink {
	return sink{
		url: db.url,
		has: func(id int) bool {
			return db.number(fmt.Sprint("SELECT count(*) FROM pupil WHERE pupil_no = ", id)) == 1
		},
		tally: func() tally {
			return db.tally("SELECT concat_ws('|', " + strings.Join(compared, ", ") + ") FROM pupil")
		},
	}
}

func sqliteSink(s *site) sink {
	return sqlSink(s.connect(testenv.SQLite(s)))
}

func redisSink(s *site) sink {
	r, err := localserver.StartRedis(s.ctx, localserver.Options{})
	testenv.Own(s, r, err)
	client := redis.NewClient(&redis.Options{Addr: r.Address, ReadTimeout: s.timeout()})
	s.Cleanup(func() { _ = client.Close() })
	return sink{
		url: r.URL(0),
		pid: r.PID(),
		has: func(id int) bool {
			n, err := client.Exists(s.ctx, fmt.Sprint("pupil:", id)).Result()
			s.check(err)
			return n == 1
		},
		tally: func() (t tally) {
			keys, err := client.Keys(s.ctx, "pupil:*").Result()
			s.check(err)
			for page := range slices.Chunk(keys, 1000) {
				pipe := client.Pipeline()
				hashes := make([]*redis.MapStringStringCmd, len(page))
				for i, key := range page {
					hashes[i] = pipe.HGetAll(s.ctx, key)
				}
				_, err := pipe.Exec(s.ctx)
				s.check(err)
				for _, hash := range hashes {
					t.add(line(hash.Val()))
				}
			}
			return t
		},
	}
}

func openSearchSink(s *site) sink {
	// The tests' settings favour a quick start: a small heap, and no optimizing compiler.
	s.check(os.Setenv("OPENSEARCH_JAVA_OPTS", "-Xms2g -Xmx2g -XX:TieredStopAtLevel=4"))
	cluster, err := localserver.StartOpenSearch(s.ctx, localserver.Options{})
	testenv.Own(s, cluster, err)
	type answer struct {
		Found  bool   `json:"found"`
		Scroll string `json:"_scroll_id"`
		Hits   struct {
			Hits []struct {
				Source map[string]scalar `json:"_source"`
			} `json:"hits"`
		} `json:"hits"`
	}
	get := func(path string) (a answer) {
		request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, "http://"+cluster.Address+path, nil)
		s.check(err)
		response, err := http.DefaultClient.Do(request)
		s.check(err)
		defer func() { _ = response.Body.Close() }()
		s.require(response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNotFound,
			"OpenSearch answered %s", response.Status)
		s.check(json.UnmarshalRead(response.Body, &a))
		return a
	}
	return sink{
		url: cluster.URL(),
		pid: cluster.PID(),
		has: func(id int) bool { return get(fmt.Sprint("/pupil/_doc/", id)).Found },
		tally: func() (t tally) {
			get("/pupil/_refresh")
			page := get("/pupil/_search?scroll=1m&size=5000&sort=_doc")
			for len(page.Hits.Hits) > 0 {
				for _, hit := range page.Hits.Hits {
					t.add(line(hit.Source))
				}
				page = get("/_search/scroll?scroll=1m&scroll_id=" + page.Scroll)
			}
			return t
		},
	}
}

// scalar is the text of a JSON string or number.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	*s = scalar(text)
	if text[0] == '"' {
		return json.Unmarshal(text, (*string)(s))
	}
	return nil
}

func line[T ~string](row map[string]T) string {
	values := make([]string, len(compared))
	for i, column := range compared {
		values[i] = string(row[column])
	}
	return strings.Join(values, "|")
}
