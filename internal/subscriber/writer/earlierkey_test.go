package writer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
)

// keyedByName is the shape of pupil with another key.
func keyedByName() wire.Schema {
	s := schemaOf("pupil")
	s.Key = []string{"name"}
	return s.Identified()
}

// under returns the message that publishes or removes a record under its key in a shape.
func (h *hub) under(s wire.Schema, r record, op wire.Op, version int64) wire.Message {
	m := h.message(r, "a", op, version, version)
	if s.Key[0] == "name" {
		m.Entries[0].Key = wire.Key{r.Name}
	}
	if !op.Removes() { // a removal has the current shape
		m.Schema = s.ID
	}
	return m
}

func TestARowSurvivesAChangeOfItsEntitysKey(t *testing.T) {
	t.Parallel()
	byID, byName, ada := schemaOf("pupil"), keyedByName(), pupil(1, "ada", 1)
	r := newRig(t, openPostgres(t), copyPupil)
	r.sync(ada)
	r.sql.Exec(`UPDATE pupil SET own = 'mine'`)

	r.hub.reshape(byName)
	r.engine.InvalidatePlan()
	r.deliver(r.hub.under(byName, ada, wire.Update, 2), r.hub.under(byID, ada, wire.Delete, 2))
	r.expect("pupil", "id, name, own", "1|ada|mine")

	r.hub.reshape(byID)
	r.engine.InvalidatePlan()
	r.deliver(r.hub.under(byID, ada, wire.Update, 3), r.hub.under(byName, ada, wire.Delete, 3))
	r.expect("pupil", "id, name, own", "1|ada|mine")
	require.Empty(t, r.parked())

	r.deliver(r.hub.under(byID, ada, wire.Delete, 4))
	r.expect("pupil", "id")
}

func TestANewSubscriberLosesNoRowToARecordUnderAnEarlierKey(t *testing.T) {
	t.Parallel()
	byID, byName, ada := schemaOf("pupil"), keyedByName(), pupil(1, "ada", 1)
	r := newRig(t, openPostgres(t), copyPupil)
	r.hub.shapes[byName.ID] = byName
	r.sync()
	r.deliver(r.hub.under(byID, ada, wire.Update, 2), r.hub.under(byName, ada, wire.Update, 1))
	r.deliver(r.hub.under(byName, ada, wire.Delete, 3))
	r.expect("pupil", "id, name", "1|ada")
	require.Empty(t, r.parked())
}

func TestRecordsThatKeptAnEarlierShapeLoad(t *testing.T) {
	t.Parallel()
	earlier := schemaOf("pupil")
	earlier.Columns[1].Type, earlier.Columns[1].Nullable = "character varying(5)", true
	earlier = earlier.Identified()
	r := newRig(t, openPostgres(t), rule("pupil", "pass", "seat=id", "name", "card=name"))
	r.hub.shapes[earlier.ID] = earlier
	r.sync()
	r.deliver(r.hub.under(earlier, pupil(1, "ada", 1), wire.Update, 1))
	r.expect("pass", "seat, name", "1|ada")
}
