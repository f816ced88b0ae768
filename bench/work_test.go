package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestEachPassIsTheStatedMixOnDistinctKeys(t *testing.T) {
	t.Parallel()
	db, r := testenv.Postgres(t), &run{root: t.TempDir(), scale: 1, done: map[string]bool{}}
	var schools string
	var passes []string
	r.once(t.Context(), "work", func(l *lab) {
		source, w := l.connect(db.In(l)), newWork(1000)
		w.fill(source)
		schools = source.text("SELECT count(DISTINCT (city, district, school)) FROM student")
		source.exec(`CREATE TABLE log (op text, id bigint);
			CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$
				BEGIN INSERT INTO log VALUES (TG_OP, coalesce(NEW.id, OLD.id)); RETURN NULL; END $$;
			CREATE TRIGGER log AFTER INSERT OR UPDATE OR DELETE ON student FOR EACH ROW EXECUTE FUNCTION log()`)
		for pass := range 9 {
			if pass%2 == 0 {
				w.buildBacklog(source, 1000)
			} else {
				for range 40 {
					source.exec(w.next(l, 1))
				}
			}
			passes = append(passes, source.text(`WITH taken AS (DELETE FROM log RETURNING *) SELECT concat_ws(' ', count(DISTINCT id),
				count(*) FILTER (WHERE op = 'INSERT'), count(*) FILTER (WHERE op = 'UPDATE'),
				count(*) FILTER (WHERE op = 'DELETE')) FROM taken`))
		}
	})
	assert.Empty(t, r.failed)
	assert.Equal(t, "500", schools)
	assert.Len(t, passes, 9)
	for _, counts := range passes {
		assert.Equal(t, "1000 320 640 40", counts)
	}
}

func TestAFailedCheckEndsItsScenarioAndCleansUp(t *testing.T) {
	t.Parallel()
	r := &run{root: t.TempDir(), scale: 1, done: map[string]bool{}}
	var steps []string
	r.once(t.Context(), "unequal", func(l *lab) {
		l.Cleanup(func() { steps = append(steps, "cleaned") })
		(&pair{source: &database{lab: l}, equal: func() bool { return false }}).requireEqual()
		steps = append(steps, "reported")
	})
	assert.Equal(t, []string{"unequal"}, r.failed)
	assert.Equal(t, []string{"cleaned"}, steps)
}

func TestFigures(t *testing.T) {
	t.Parallel()
	samples := make([]int, 200)
	for i := range samples {
		samples[i] = 200 - i
	}
	assert.Equal(t, []int{1, 100, 198, 200},
		[]int{percentile(samples, 0), percentile(samples, 50), percentile(samples, 99), percentile(samples, 100)})
	assert.Equal(t, []string{"999", "1,000", "1,234,567"}, []string{grouped(999), grouped(999.5), grouped(1234567)})
}
