package writer_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// verify returns each difference as "fault|key|columns|mended".
func (r *rig) verify(how writer.VerifyOptions) (lines []string) {
	found, err := r.engine.Verify(ctx, how)
	require.NoError(r.t, err)
	for _, d := range found.Differences {
		lines = append(lines, line(d.Fault, strings.Join(d.Key, ","), strings.Join(d.Columns, ","), d.Mended))
	}
	return lines
}

func TestVerifyFindsAndMendsEachFault(t *testing.T) {
	t.Parallel()
	for key, def := range map[string]config.Rule{"id": copyPupil, "seat": pupilDesk} {
		r := loaded(t, []config.Rule{def}, pupil(1, "an", 1), pupil(2, "bo", 2), pupil(3, "cy", 3), pupil(4, "di", 4))
		r.hub.pageSize = 2
		require.Empty(t, r.verify(writer.VerifyOptions{}))

		r.sql.Exec(strings.NewReplacer("$T", def.Table, "$K", key).Replace(
			"DELETE FROM $T WHERE $K = 1; UPDATE $T SET name = NULL WHERE $K = 2; UPDATE $T SET active = true; " +
				"INSERT INTO $T VALUES (9, 'theirs')"))
		delete(r.hub.records, pupil(3, "", 0).name())
		require.ElementsMatch(t, []string{"missing|1||false", "different|2|name|false", "extra|3||false", "foreign|9||false"},
			r.verify(writer.VerifyOptions{}))
		r.expect(def.Table, key+",name", "2|NULL", "3|cy", "4|di", "9|theirs")

		require.ElementsMatch(t, []string{"missing|1||true", "different|2|name|true", "extra|3||true", "foreign|9||false"},
			r.verify(writer.VerifyOptions{Repair: true}))
		r.sync()
		r.expect(def.Table, key+",name", "1|an", "2|bo", "4|di", "9|theirs")

		require.Equal(t, []string{"foreign|9||true"}, r.verify(writer.VerifyOptions{DeleteForeign: true}))
		r.expect(def.Table, key+",name", "1|an", "2|bo", "4|di")
		require.Empty(t, r.verify(writer.VerifyOptions{}))
	}
}

func TestVerifyReportsAParkedRecordOnceAndNotTheRowThatItKeeps(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{rule("pupil", "desk", "seat=seat > 0 ? seat : null", "name")}, pupil(1, "an", 1), pupil(2, "bo", 2))
	r.sync(pupil(1, "an", 0), pupil(2, "bad", 2))
	require.ElementsMatch(t, []string{"parked|1||false", "parked|2||false"},
		r.verify(writer.VerifyOptions{Repair: true, DeleteForeign: true}))
	r.expect("desk", "seat,name", "1|an", "2|bo")
	require.True(t, r.state().Settled(), "no reload can repair a parked record")
}

func TestVerifyReportsARefusedRemovalAsParked(t *testing.T) {
	t.Parallel()
	for _, def := range []config.Rule{copyPupil, pupilDesk} {
		r := loaded(t, []config.Rule{def}, pupil(1, "an", 1))
		r.sql.Exec("CREATE TABLE child (id int REFERENCES " + def.Table + "); INSERT INTO child VALUES (1)")
		r.sync(pupil(1, "", 0).deleted())
		for _, how := range []writer.VerifyOptions{{}, {Repair: true}} {
			found, err := r.engine.Verify(ctx, how)
			require.NoError(t, err)
			require.Equal(t, []writer.Difference{{Fault: writer.Refused, Table: def.Table, Key: wire.Key{"1"}}}, found.Differences)
		}
		r.sql.Exec("DROP TABLE child")
		require.Empty(t, r.verify(writer.VerifyOptions{Repair: true}))
		r.expect(def.Table, "name")
	}
}

func TestVerifyKeepsAForeignRowThatTheTargetNeeds(t *testing.T) {
	t.Parallel()
	r := newRig(t, openPostgres(t), rule("pupil", "org", "id", "up=seat"))
	r.sql.Exec("INSERT INTO org VALUES (8, NULL), (9, NULL)")
	r.sync(pupil(1, "", 9))
	require.ElementsMatch(t, []string{"foreign|8||true", "foreign|9||false"}, r.verify(writer.VerifyOptions{DeleteForeign: true}))
	r.expect("org", "id", "1", "9")
}

func TestVerifyLeavesTheRowsOfEventsAlone(t *testing.T) {
	t.Parallel()
	r, notices := newRig(t, openPostgres(t), copyPupil), rule("notice", "locker", "id")
	r.hub.reshape(wire.Schema{Entity: "notice", Events: true, Key: []string{"id"},
		Columns: []wire.Column{{Name: "id", Kind: wire.Int}}}.Identified())
	r.changeRules(copyPupil, notices)
	r.sync(pupil(1, "an", 1))
	r.sql.Exec("INSERT INTO locker VALUES (7)") // an event leaves no note
	require.Empty(t, r.verify(writer.VerifyOptions{Repair: true, DeleteForeign: true}))
	r.expect("locker", "id", "7")

	r.changeRules(notices)
	_, err := r.engine.Verify(ctx, writer.VerifyOptions{})
	require.ErrorIs(t, err, errors.ErrUnsupported)
}

// busyHub lets a test act on both sides of each page that is read.
type busyHub struct {
	*hub
	meanwhile func(wire.Query)
	mu        sync.Mutex // verify reads a page while it asks for the subscriber's lag
}

func (b *busyHub) Page(ctx context.Context, q wire.Query) (wire.Page, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.meanwhile(q)
	defer b.meanwhile(q)
	return b.hub.Page(ctx, q)
}

func TestVerifyRaisesNoFalseAlarmUnderLiveWrites(t *testing.T) {
	t.Parallel()
	db, m := openPostgres(t), models["where and split"]
	rapid.Check(t, func(t *rapid.T) {
		db.wipe()
		r, changes := newRig(t, db, m.rules...), rapid.SliceOfN(anyRecord("an", "bo", "cy"), 1, 5)
		r.sync(changes.Draw(t, "first")...)
		r.sql.Exec("INSERT INTO pupil VALUES (9, 'theirs')")
		r.hub.pageSize = rapid.SampledFrom([]int{1, 3, 1000}).Draw(t, "page")
		script := rapid.SliceOfN(rapid.SampledFrom([]string{"commit", "commit and apply", "apply", "rest"}), 6, 16).Draw(t, "script")
		live := &busyHub{hub: r.hub, meanwhile: func(q wire.Query) {
			action := "rest"
			if asksForLag := q.Limit == 1; asksForLag {
				action = "apply"
			} else if len(script) > 0 {
				action = script[0]
				script = script[1:]
			}
			if strings.HasPrefix(action, "commit") {
				r.hub.commit(changes.Draw(t, "changes")...)
			}
			if strings.HasSuffix(action, "apply") {
				r.sync()
			}
		}}
		found, err := writer.New(r.engine.Def, live, r.Target).Verify(ctx, writer.VerifyOptions{Repair: true, DeleteForeign: true})
		require.NoError(t, err)
		require.Equal(t, map[writer.Fault]int{writer.Foreign: 1}, found.Found, "%+v", found.Differences)
		r.sync()
		m.check(r, r.hub.all("pupil"), nil)
	})
}

func TestVerifyIsExactWhenMoreChangesDifferThanItKeeps(t *testing.T) {
	t.Parallel()
	const batches, size = 3, 10_000
	r := loaded(t, []config.Rule{copyPupil}, pupil(0, "AN", 0))
	r.hub.pageSize = size
	r.sql.Exec(`INSERT INTO pupil VALUES (-1, 'theirs');
		CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.name = upper(NEW.name); RETURN NEW; END';
		CREATE TRIGGER shout BEFORE INSERT OR UPDATE ON pupil FOR EACH ROW EXECUTE FUNCTION shout()`)
	committed := false
	live := &busyHub{hub: r.hub, meanwhile: func(q wire.Query) {
		if committed || q.Cursor == "" || q.Limit == 1 { // until the foreign row makes verify read the feed again
			return
		}
		committed = true
		for batch := range batches {
			changes := make([]record, size)
			for i := range changes {
				changes[i] = pupil(1+batch*size+i, "bo", 1)
			}
			r.hub.commit(changes...)
		}
		r.sync(pupil(1, "BO", 1))
	}}
	found, err := writer.New(r.engine.Def, live, r.Target).Verify(ctx, writer.VerifyOptions{})
	require.NoError(t, err)
	require.Equal(t, map[writer.Fault]int{writer.Foreign: 1, writer.Different: batches*size - 1}, found.Found)
}
