package writer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target/redis"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestRepairReportsWhatTriggersUndo(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1), pupil(2, "bo", 2), pupil(3, "cy", 3), pupil(4, "di", 4), pupil(5, "ed", 5))
	delete(r.hub.records, pupil(3, "", 0).name())
	r.sql.Exec(`UPDATE pupil SET name = 'x' WHERE id IN (1, 2); DELETE FROM pupil WHERE id = 4; INSERT INTO pupil VALUES (9, 'theirs');
		CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF TG_OP = 'INSERT' THEN UPDATE pupil SET name = 'counted' WHERE id = 5; END IF;
			IF NEW.id = 1 THEN NEW.name = upper(NEW.name); END IF;
			RETURN NEW; -- which is NULL for a delete, and cancels it
		END $$;
		CREATE TRIGGER meddle BEFORE INSERT OR UPDATE OR DELETE ON pupil FOR EACH ROW EXECUTE FUNCTION meddle()`)
	require.ElementsMatch(t, []string{
		"different|1|name|false", "different|2|name|true", "extra|3||false", "missing|4||true",
		"different|5|name|false", "foreign|9||false",
	}, r.verify(writer.VerifyOptions{Repair: true, DeleteForeign: true}))
	r.expect("pupil", "id,name", "1|AN", "2|bo", "3|cy", "4|di", "5|counted", "9|theirs")
}

func TestRepairReadsBack(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1), pupil(2, "bo", 2))
	delete(r.hub.records, pupil(2, "", 0).name())
	r.sql.Exec(`UPDATE pupil SET name = 'x' WHERE id = 1; CREATE TABLE child (id int REFERENCES pupil); INSERT INTO child VALUES (2);
		CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.name = upper(NEW.name); RETURN NEW; END';
		CREATE TRIGGER shout BEFORE UPDATE ON pupil FOR EACH ROW EXECUTE FUNCTION shout()`)
	require.ElementsMatch(t, []string{"different|1|name|false", "extra|2||false"}, r.verify(writer.VerifyOptions{Repair: true}))
}

func TestRepairReadsRedisBackAfterTheCommit(t *testing.T) {
	t.Parallel()
	to, err := redis.New(testenv.Redis(t))
	require.NoError(t, err)
	t.Cleanup(to.Close)
	r := newRig(t, database{Target: to}, copyPupil)
	r.sync(pupil(1, "an", 1), pupil(2, "bo", 2))
	delete(r.hub.records, pupil(2, "", 0).name())
	require.Equal(t, []string{"extra|2||true"}, r.verify(writer.VerifyOptions{Repair: true}))
}

func TestGeneratedColumnsAreLeftToTheTarget(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec("CREATE TABLE computed (id int PRIMARY KEY, name text, clubs text, seat int GENERATED ALWAYS AS (id * 10) STORED)")
	r := newRig(t, db, rule("pupil", "computed"))
	r.sync(pupil(1, "an", 1))
	r.expect("computed", "id,name,seat", "1|an|10")
	require.Empty(t, r.verify(writer.VerifyOptions{}))
}
