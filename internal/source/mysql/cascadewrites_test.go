package mysql_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/source"
)

func TestCascadeSetOffByALaterTrigger(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(schools + "ALTER TABLE form ADD next_id INT")
		r.install(whole("kid"))
		r.Exec("CREATE TRIGGER harmless BEFORE UPDATE ON form FOR EACH ROW SET NEW.school = NEW.school + 0 * NEW.id")
		assert.Empty(t, r.findings(source.Fault))
		r.Exec("CREATE TRIGGER renumber BEFORE UPDATE ON form FOR EACH ROW SET new.`ID` = COALESCE(NEW.next_id, NEW.id)")
		assert.Regexp(t, "^kid: .* foreign key kid_form .*tidings apply\n$", r.findings(source.Fault))
		r.install(whole("kid"))
		assert.Empty(t, r.findings(source.Fault))
		r.Exec("UPDATE form SET next_id = 7 WHERE id = 1")
		assert.Equal(t, []string{"3 10"}, r.changes())
	})
}

func TestCascadeUnderOtherStatements(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(schools + "INSERT INTO school VALUES (4); INSERT INTO form VALUES (4, 4); INSERT INTO kid VALUES (40, 4, 'd')")
		r.install(whole("kid"))
		session := r.Session()
		for _, c := range []struct {
			write string
			want  []string
		}{
			{write: "INSERT INTO form VALUES (1, 1) ON DUPLICATE KEY UPDATE id = 5", want: []string{"3 10"}},
			{write: "UPDATE form JOIN kid ON kid.form = form.id SET form.id = 6 WHERE kid.id = 10", want: []string{"3 10"}},
			{write: "DELETE FROM school WHERE id IN (SELECT school FROM form WHERE id = 6)", want: []string{"2 10"}},
			{write: "LOCK TABLES school WRITE, form READ; DELETE FROM school WHERE id = 2; UNLOCK TABLES", want: []string{"2 20"}},
			{write: "REPLACE INTO school SELECT school FROM form WHERE id = 3", want: []string{"2 30"}},
			{write: "SET foreign_key_checks = 0; UPDATE form SET id = 8; DELETE FROM school"},
		} {
			r.Exec("FLUSH TABLES tidings_change") // or MariaDB may refuse a trigger's insert under LOCK TABLES
			session.Exec(c.write)
			assert.Equal(t, c.want, r.changes(), c.write)
		}
	})
}

// The server keeps the locks of a statement that a trigger refuses, which shows those that are held before the cascade starts.
func TestCascadeAdmitsNoChildBetweenTriggerAndCascade(t *testing.T) {
	const tree = "ALTER TABLE form ADD above INT, ADD FOREIGN KEY (above) REFERENCES form (id) ON DELETE CASCADE"
	for name, extra := range map[string]string{"chain": "", "tree": tree} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, r *rig) {
				r.Exec(schools + extra)
				r.install(whole("kid"), whole("form"))
				r.Exec("CREATE TRIGGER refuse BEFORE DELETE ON school FOR EACH ROW SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'refused'")
				session := r.Session()
				session.Exec("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN")
				assert.ErrorContains(t, session.Try("DELETE FROM school WHERE id = 1"), "refused")
				r.Exec(shortLockTimeout + "INSERT INTO kid VALUES (21, 2, 'elsewhere')")
				assert.ErrorContains(t, r.Try(shortLockTimeout+"INSERT INTO kid VALUES (11, 1, 'late')"), "Lock wait timeout")
				session.Exec("ROLLBACK")
			})
		})
	}
}
