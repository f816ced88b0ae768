package sourcetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// RunStamps runs the cases for an engine that is a source.Stamper.
func RunStamps(t *testing.T, engine Engine) {
	cases{"harmless changes keep the stamp": harmlessChangesKeepTheStamp}.run(t, engine)
	if engine.Capture == config.CaptureLog {
		return
	}
	cases{"lost rows change the stamp": lostRowsChangeTheStamp, "lost capture is a fault": lostCaptureIsAFault}.run(t, engine)
}

// Stamps returns the stamps of the rig's entities.
func (r *Rig) Stamps() map[string]source.Stamp {
	r.T.Helper()
	stamper, ok := r.Source.(source.Stamper)
	require.True(r.T, ok)
	stamps, err := stamper.Stamps(r.T.Context(), r.Entities)
	require.NoError(r.T, err)
	return stamps
}

// Noticed runs SQL between two looks, and returns what they call for as "resync seat" or "stall seat", in the entities' order.
func (r *Rig) Noticed(sql string) []string {
	r.T.Helper()
	return r.NoticedAfter(func() { r.DB.Exec(sql) })
}

// NoticedAfter is like Noticed for any action.
func (r *Rig) NoticedAfter(act func()) (outcomes []string) {
	r.T.Helper()
	before := r.Stamps()
	act()
	after := r.Stamps()
	for _, e := range r.Entities {
		switch {
		case after[e.Name].Fault != "":
			outcomes = append(outcomes, "stall "+e.Name)
		case after[e.Name].NeedsResync(before[e.Name]):
			outcomes = append(outcomes, "resync "+e.Name)
		}
	}
	return outcomes
}

// Reinstall installs the rig's entities again.
func (r *Rig) Reinstall() {
	r.T.Helper()
	require.NoError(r.T, r.Source.Install(r.T.Context(), r.Entities))
}

// seatsInRooms captures seat, which watches room, and lamp.
func seatsInRooms(r *Rig) []config.Entity {
	r.DB.Exec(`CREATE TABLE seat (id int PRIMARY KEY, who varchar(40)); CREATE TABLE room (id int PRIMARY KEY);
		CREATE TABLE lamp (id int PRIMARY KEY); INSERT INTO seat VALUES (1, 'a')`)
	defs := []config.Entity{{Name: "seat", Watch: []config.Watch{{Table: "room", Key: []string{"id"}}}}, {Name: "lamp"}}
	r.Apply(defs...)
	return defs
}

func harmlessChangesKeepTheStamp(r *Rig) {
	defs := seatsInRooms(r)
	require.Empty(r.T, r.Noticed("INSERT INTO seat VALUES (2, 'b'); DELETE FROM seat; CREATE INDEX by_who ON seat (who)"))
	before := r.Stamps()["seat"]
	require.Empty(r.T, r.Noticed("ALTER TABLE seat ADD size int"))
	require.ElementsMatch(r.T, before.Tables, r.Stamps()["seat"].Tables)
	require.Len(r.T, r.Stamps()["seat"].Columns, len(before.Columns)+1)
	require.Empty(r.T, r.NoticedAfter(func() {
		known := r.Entities
		r.Apply(append(defs, config.Entity{Name: "other", Table: "seat"})...)
		r.Entities = known
	}))
}

func lostRowsChangeTheStamp(r *Rig) {
	seatsInRooms(r)
	require.Equal(r.T, []string{"resync seat"}, r.Noticed("TRUNCATE TABLE seat; INSERT INTO seat VALUES (1, 'b')"))
	require.Equal(r.T, []string{"resync seat"}, r.Noticed("TRUNCATE TABLE room"))
	require.Equal(r.T, []string{"resync seat"}, r.Noticed("ALTER TABLE seat DROP COLUMN who"))
	require.Equal(r.T, []string{"resync seat", "resync lamp"}, r.Noticed("TRUNCATE TABLE "+r.Engine.Work))
}

func lostCaptureIsAFault(r *Rig) {
	seatsInRooms(r)
	whole := r.Stamps()["seat"]
	const swap = "CREATE TABLE fresh (id int PRIMARY KEY); ALTER TABLE room RENAME TO old_room; ALTER TABLE fresh RENAME TO room"
	require.Equal(r.T, []string{"stall seat"}, r.Noticed(swap))
	require.Contains(r.T, r.Stamps()["seat"].Fault, "run tidings apply")
	require.NotEmpty(r.T, r.Stamps()["seat"].Missing)
	require.Empty(r.T, r.Stamps()["seat"].Removed(whole.Triggers), "the new table never had them")
	require.Equal(r.T, []string{"resync seat"}, r.NoticedAfter(r.Reinstall))

	require.Equal(r.T, []string{"stall lamp"}, r.Noticed("DROP TABLE lamp"))
	require.Contains(r.T, r.Stamps()["lamp"].Fault, "table lamp does not exist")
	require.Equal(r.T, []string{"stall lamp"}, r.Noticed("CREATE TABLE lamp (id int PRIMARY KEY)"))
	r.Reinstall()
	require.Equal(r.T, []string{"resync lamp"}, r.NoticedAfter(func() {
		r.DB.Exec("DROP TABLE lamp; CREATE TABLE lamp (id int PRIMARY KEY)")
		r.Reinstall()
	}))

	require.NoError(r.T, r.Source.Uninstall(r.T.Context()))
	require.Contains(r.T, r.Stamps()["seat"].Fault, "capture is not installed")
}
