package postgres

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/sourcetest"
)

const benchRows = 200_000

// students captures a table student, and makes another like it named plain.
func students(b *testing.B) *sourcetest.Rig {
	r := newRig(b)
	for _, table := range []string{"plain", "student"} {
		r.DB.Exec(fmt.Sprintf(`CREATE TABLE %s (id bigint PRIMARY KEY, school text, name text, born date, grade int, address text,
			updated_at timestamptz);
			INSERT INTO %[1]s SELECT g, g %% 500, '学生' || g, current_date, 1, repeat(md5(g::text), 3), now()
			FROM generate_series(1, %d) g`, table, benchRows))
	}
	r.DB.Exec("VACUUM ANALYZE")
	r.Apply(config.Entity{Name: "student"})
	return r
}

// BenchmarkCapture reports how many times longer the application's updates take with capture.
func BenchmarkCapture(b *testing.B) {
	r := students(b)
	app := r.DB.Session()
	app.Exec("SET synchronous_commit = off")
	for name, update := range map[string]func(table string){
		"one row": func(table string) {
			for id := 1; id <= 500; id++ {
				app.Exec(fmt.Sprintf("UPDATE %s SET grade = grade + 1 WHERE id = %d", table, id*397))
			}
		},
		"every row": func(table string) { app.Exec("UPDATE " + table + " SET grade = grade + 1") },
	} {
		b.Run(name, func(b *testing.B) {
			took := map[string]time.Duration{}
			for b.Loop() {
				for _, table := range []string{"plain", "student"} {
					start := time.Now()
					update(table)
					took[table] += time.Since(start)
				}
			}
			b.ReportMetric(float64(took["student"])/float64(took["plain"]), "times")
		})
	}
}

func BenchmarkScan(b *testing.B) {
	r := students(b)
	r.DB.Exec("UPDATE student SET grade = 2")
	for _, limit := range []int{1, 10_000} {
		b.Run(fmt.Sprint(limit), func(b *testing.B) {
			for b.Loop() {
				_, err := r.Source.Scan(b.Context(), r.Entities, r.Position, limit,
					func(changes source.Changes, snap source.Snapshot) error {
						keys := make([]wire.Key, len(changes.List))
						for i, c := range changes.List {
							keys[i] = c.Key
						}
						return snap.Read(b.Context(), r.Entities[0], keys, func([][]byte, bool) error { return nil })
					})
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*limit), "µs/change")
		})
	}
}

// BenchmarkPoll has a large transaction open, and many changes taken since it began.
func BenchmarkPoll(b *testing.B) {
	r := students(b)
	r.DB.Session().Exec("BEGIN; UPDATE student SET grade = 2 WHERE id % 2 = 0")
	r.DB.Exec("UPDATE student SET grade = 2 WHERE id % 2 = 1")
	r.Changes()
	for b.Loop() {
		require.Zero(b, r.Backlog())
	}
}

func BenchmarkInstall530Tables(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		r, defs := newRig(b), make([]config.Entity, 530)
		admin := r.DB.Session()
		for i := range defs {
			defs[i].Name = fmt.Sprint("t", i)
			admin.Exec("CREATE TABLE " + defs[i].Name + " (id int PRIMARY KEY, name text, born date)")
		}
		b.StartTimer()
		r.Apply(defs...)
	}
}
