package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/source"
)

// triggerCopies returns, by trigger, a statement that creates it on another table as information_schema shows it.
func (r *rig) triggerCopies(from, to, suffix string) map[string]string {
	copies := map[string]string{}
	const own = " FROM information_schema.triggers WHERE trigger_schema = DATABASE() AND "
	for name := range strings.FieldsSeq(r.Text("SELECT trigger_name" + own + "event_object_table = '" + from + "'")) {
		const create = "SELECT CONCAT('CREATE DEFINER = `', REPLACE(definer, '@', '`@`'), '` TRIGGER %s ', action_timing, ' ', " +
			"event_manipulation, ' ON %s FOR EACH ROW ', action_statement)"
		copies[name] = r.Text(fmt.Sprintf(create, name+suffix, to) + own + "trigger_name = '" + name + "'")
	}
	return copies
}

// moveTriggersAsPercona does what pt-online-schema-change --preserve-triggers does before it swaps the tables.
func (r *rig) moveTriggersAsPercona(from, to string) {
	for name, create := range r.triggerCopies(from, to, "") {
		r.Exec("DROP TRIGGER " + name)
		r.Exec(create)
	}
}

func (r *rig) stamp(entity string) source.Stamp {
	stamps, err := r.source.Stamps(r.t.Context(), r.entities)
	require.NoError(r.t, err)
	return stamps[entity]
}

func TestTriggersThatPerconaMovesAreLeftAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY); CREATE TABLE _seat_new LIKE seat")
		r.install(whole("seat"))
		before := r.stamp("seat")
		r.moveTriggersAsPercona("seat", "_seat_new")
		assert.Len(t, r.stamp("seat").Removed(before.Triggers), 3)

		r.Exec("RENAME TABLE seat TO _seat_old, _seat_new TO seat; DROP TABLE _seat_old; INSERT INTO seat VALUES (1)")
		assert.True(t, r.stamp("seat").NeedsResync(before))
		assert.Equal(t, []string{"1 1"}, r.changes())
	})
}

func TestTriggersThatGhostCopiesAreReplaced(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY); CREATE TABLE _seat_gho LIKE seat")
		r.install(whole("seat"))
		before := r.stamp("seat")
		for _, create := range r.triggerCopies("seat", "_seat_gho", "_gho") {
			r.Exec(create)
		}
		r.Exec("RENAME TABLE seat TO _seat_del, _seat_gho TO seat; INSERT INTO seat VALUES (1)")
		assert.Empty(t, r.stamp("seat").Removed(before.Triggers))

		require.NoError(t, r.source.InstallSome(t.Context(), r.entities, []string{"seat"}))
		r.Exec("INSERT INTO seat VALUES (2); INSERT INTO _seat_del VALUES (3)")
		assert.Equal(t, []string{"1 1", "1 2"}, r.changes())
		assert.Equal(t, "3", r.Text("SELECT COUNT(*) FROM information_schema.triggers WHERE trigger_schema = DATABASE()"))
		assert.True(t, r.stamp("seat").NeedsResync(before))
	})
}
