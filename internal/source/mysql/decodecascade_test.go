package mysql_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func newCascadeRig(t *testing.T, ddl string, entities ...config.Entity) *sourcetest.Rig {
	t.Parallel()
	r := sourcetest.NewRig(t, conformanceEngine(testenv.MariaDB, config.CaptureLog), testenv.MariaDB(t))
	r.DB.Exec(ddl)
	r.Apply(entities...)
	return r
}

// changesOf runs a statement, and returns its distinct changes.
func changesOf(r *sourcetest.Rig, statement string) []string {
	r.DB.Exec(statement)
	return slices.Compact(r.Changes())
}

func TestLogRereadsOnlyTheEntitiesThatACascadeReaches(t *testing.T) {
	r := newCascadeRig(t, shops+"ALTER TABLE region ADD name TEXT", whole("shelf"), whole("clerk"), whole("pair"))
	assert.Empty(t, changesOf(r, "UPDATE region SET name = 'x'; INSERT INTO region VALUES ('z', NULL)"))
	assert.Equal(t, []string{"whole clerk", "whole shelf"}, changesOf(r, "UPDATE region SET code = 'A' WHERE code = 'a'"))
	assert.Equal(t, []string{"whole clerk", "whole shelf"}, changesOf(r, "DELETE FROM region WHERE code = 'c'"))
	assert.Equal(t, []string{"whole clerk"}, changesOf(r, "UPDATE desk SET id = x'fe01' WHERE id = x'ff01'"))
	assert.Equal(t, []string{"whole clerk", "whole pair"}, changesOf(r, "DELETE FROM desk WHERE id = x'ff02'"))
	assert.Equal(t, []string{"update clerk 7"}, changesOf(r, "UPDATE clerk SET region = 'A', shop = 1 WHERE id = 7"))
}

func TestLogNamesTheRecordsThatAParentsRowIdentifies(t *testing.T) {
	r := newCascadeRig(t, `CREATE TABLE person (id INT PRIMARY KEY);
		CREATE TABLE pupil (person INT PRIMARY KEY, FOREIGN KEY (person) REFERENCES person (id)`+cascading+`);
		CREATE TABLE card (pupil INT(5) PRIMARY KEY, FOREIGN KEY (pupil) REFERENCES pupil (person)`+cascading+`);
		CREATE TABLE mark (id INT PRIMARY KEY, pupil INT,
			FOREIGN KEY (pupil) REFERENCES pupil (person) ON DELETE SET NULL ON UPDATE CASCADE);
		CREATE TABLE report (pupil INT PRIMARY KEY);
		INSERT INTO person VALUES (1), (2); INSERT INTO pupil VALUES (1), (2); INSERT INTO card VALUES (1), (2);
		INSERT INTO mark VALUES (10, 1), (20, 2)`,
		whole("card"), config.Entity{Name: "report", Table: "report", Watch: []config.Watch{{Table: "mark", Key: []string{"pupil"}}}})
	assert.Equal(t, []string{"delete card 1", "insert card 3", "watch report mark"}, changesOf(r, "UPDATE person SET id = 3 WHERE id = 1"))

	r.DB.Exec("DELETE FROM person WHERE id = 2; UPDATE pupil SET person = person; UPDATE person SET id = 4")
	r.Scan(100, func(changes source.Changes, snap source.Snapshot) {
		assert.Equal(t, []wire.Key{{"2"}, {"3"}, {"4"}}, r.Touched(snap, "card", changes))
		assert.Equal(t, []wire.Key{{"2"}, {"3"}, {"4"}}, r.Touched(snap, "report", changes))
	})
}

func TestLogRereadsForATextKeyUnlessTheParentIsTheRecord(t *testing.T) {
	r := newCascadeRig(t, `CREATE TABLE sale (id CHAR(3) PRIMARY KEY);
		CREATE TABLE line (id INT PRIMARY KEY, sale CHAR(3), FOREIGN KEY (sale) REFERENCES sale (id)`+cascading+`);
		CREATE TABLE slip (sale CHAR(3) PRIMARY KEY, FOREIGN KEY (sale) REFERENCES sale (id)`+cascading+`);
		INSERT INTO sale VALUES ('abc'); INSERT INTO line VALUES (1, 'ABC'); INSERT INTO slip VALUES ('ABC')`,
		whole("slip"), config.Entity{Name: "sale", Table: "sale", Watch: []config.Watch{{Table: "line", Key: []string{"sale"}}}})
	assert.Equal(t, []string{"delete sale abc", "whole slip"}, changesOf(r, "DELETE FROM sale"))
}

func TestLogFollowsForeignKeysThatComeAndGo(t *testing.T) {
	r := newCascadeRig(t, schools+"ALTER TABLE kid DROP FOREIGN KEY kid_form; ALTER TABLE form DROP FOREIGN KEY form_ibfk_1", whole("kid"))
	reread := []string{"whole kid"}
	require.Empty(t, changesOf(r, "DELETE FROM form WHERE id = 3"))
	changesOf(r, "SET STATEMENT foreign_key_checks = 0 FOR ALTER TABLE kid ADD FOREIGN KEY (form) REFERENCES form (id) ON DELETE CASCADE")
	assert.Equal(t, reread, changesOf(r, "DELETE FROM form WHERE id = 2"))
	assert.Empty(t, changesOf(r, "DELETE FROM school WHERE id = 2"))
	changesOf(r, "ALTER TABLE form ADD CONSTRAINT added FOREIGN KEY (school) REFERENCES school (id) ON DELETE CASCADE")
	assert.Equal(t, reread, changesOf(r, "DELETE FROM school WHERE id = 3"))

	r.StopReading()
	r.DB.Exec("DELETE FROM school; ALTER TABLE form DROP FOREIGN KEY added")
	r.ResumeReading()
	assert.Equal(t, reread, slices.Compact(r.Changes()), "the key was gone when its cascade was read")
}
