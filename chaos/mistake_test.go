//go:build unix

package chaos

import (
	"fmt"
	"testing"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/testing/testenv"
)

var (
	nextSchool = fmt.Sprintf(`(school + 1) %% %d`, schools)
	transfer   = `UPDATE pupil SET school = ` + nextSchool + ` WHERE id % 9 = 1;`
)

func unasked() {}

func (r *rig) apply() { r.hub.Must("apply") }

// mistakes are what an administrator may do behind tidings' back. No cursor shows any of them.
func mistakes(a *application) (all []fault) {
	r := a.rig
	switch {
	case r.capture == config.CaptureLog && r.engine.hasBinlog():
		all = binlogMistakes(a)
	case r.capture == config.CaptureLog:
		all = walMistakes(a)
	case r.engine == postgreSQL:
		all = triggerMistakes(a)
	}
	if r.engine == postgreSQL {
		// Nothing fires for a rewrite, so the source's history is brought up to date by hand.
		rewrite := `ALTER TABLE pupil ALTER school TYPE int USING ` + nextSchool + `;
			INSERT INTO seen (id, region, school, serial) SELECT * FROM pupil`
		all = append(all, a.mistake("rewrite table in", "source", r.source, rewrite, unasked))
	}
	all = append(all, a.mistake("swap table in", "source", r.source, r.engine.swap, r.apply))
	return append(all, targetMistakes(a)...)
}

// targetMistakes are those that the targets' engine allows, and that its catalog shows.
func targetMistakes(a *application) []fault {
	r := a.rig
	all, north, engine := r.replicas[0].db, r.replicas[1].db, r.replicas[0].engine
	if engine == nil {
		return nil
	}
	found := []fault{a.mistake("rename table in", "target", all, `ALTER TABLE pupil RENAME TO gone`, func() {
		a.alter(all, `ALTER TABLE gone RENAME TO pupil`)
	})}
	if engine != sqlite {
		found = append(found,
			a.mistake("swap table in", "target", north, engine.swap, unasked),
			a.mistake("truncate table in", "target", all, `TRUNCATE pupil`, unasked))
	}
	if engine == postgreSQL {
		const picky = `ALTER TABLE pupil ADD CONSTRAINT picky CHECK (school = 0) NOT VALID`
		found = append(found, a.mistake("refuse rows in", "target", north, picky, func() {
			a.alter(north, `ALTER TABLE pupil DROP CONSTRAINT picky`)
			r.remedies = append(r.remedies, func() { // it asks the hub, which may be down until then
				testenv.Until(r, "the parked records are retried", func() bool { return r.far.Run("parked", "retry").Code == 0 })
			})
		}))
	}
	return found
}

func triggerMistakes(a *application) []fault {
	r := a.rig
	onTriggers := func(statement string) string {
		return fmt.Sprintf(`DO $$ DECLARE name text; BEGIN
			FOR name IN SELECT tgname FROM pg_trigger WHERE tgrelid = 'pupil'::regclass AND tgname <> 'see' LOOP
				EXECUTE format('%s', name);
			END LOOP;
		END $$;`, statement)
	}
	disable := onTriggers(`ALTER TABLE pupil DISABLE TRIGGER %I`)
	enable := onTriggers(`ALTER TABLE pupil ENABLE ALWAYS TRIGGER %I`)
	return []fault{
		a.mistake("disable capture in", "source", r.source, disable+transfer, func() { a.alter(r.source, enable) }),
		a.mistake("write past capture in", "source", r.source, disable+transfer+enable, unasked),
		a.mistake("drop capture in", "source", r.source, onTriggers(`DROP TRIGGER %I ON pupil`)+transfer, r.apply),
	}
}

// mistake runs a script in a database. Before the remedy, tidings must have either mended the harm or owned up to it.
func (a *application) mistake(kind, part string, db *testenv.DB, script string, remedy func()) fault {
	return fault{kind: kind, part: part, needsFlow: true, strike: func() func() {
		a.alter(db, script)
		return func() {
			a.greenMeansEqual()
			remedy()
		}
	}}
}

// alter holds the writers, whom the script's locks would fail.
func (a *application) alter(db *testenv.DB, script string) {
	a.pause.Lock()
	defer a.pause.Unlock()
	db.Exec(script)
}

// greenMeansEqual requires that on a quiet source, a target is equal if its site passes "wait" and "status --check".
func (a *application) greenMeansEqual() {
	r := a.rig
	r.Helper()
	a.pause.Lock()
	defer a.pause.Unlock()
	green := r.onEachReplica(func(c *replica) bool {
		return c.node.Run("wait", "--timeout", "2s").Code == 0 && c.node.Run("status", "--check").Code == 0
	})
	r.Logf("green: %v", green)
	for i, c := range r.replicas {
		if green[i] {
			r.requireEqual(c)
		}
	}
}

func TestGreenMeansEqualAfterEachMistake(t *testing.T) {
	t.Parallel()
	r := newRig(t, servers{})
	app := r.startApplication(1)
	for _, mistake := range mistakes(app) {
		t.Log(mistake)
		mend := mistake.strike()
		r.probe()
		mend()
		r.runRemedies()
		r.flows()
		app.check()
	}
}
