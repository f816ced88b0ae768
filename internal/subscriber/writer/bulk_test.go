package writer_test

import (
	"cmp"
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

func bulkLoaded(t *testing.T, records ...record) *rig {
	r := newRig(t, openPostgres(t), copyPupil)
	r.setBulk(true)
	r.sync(records...)
	return r
}

func (r *rig) trail(id string) writer.Trail {
	trail, err := r.engine.Trace(ctx, "pupil", wire.Key{id})
	require.NoError(r.t, err)
	return trail
}

func TestABulkStepLeavesAnEntryAloneIfOnlyItsVersionChanges(t *testing.T) {
	t.Parallel()
	r := bulkLoaded(t, pupil(1, "an", 1), pupil(2, "bo", 2), pupil(3, "cy", 3))
	r.sync(pupil(1, "al", 1), pupil(2, "bo", 2).in("b"), pupil(3, "bad", 3))
	r.expect("pupil", "id,name", "1|al", "2|bo", "3|cy")
	require.Equal(t, []int64{1, 2, 2}, []int64{r.trail("1").Version, r.trail("2").Version, r.trail("3").Version})

	trail := r.trail("1")
	trail.CorrectVersion(3)
	require.EqualValues(t, 1, trail.Version, "the subscriber has not reached that batch")
	trail.CorrectVersion(2)
	require.EqualValues(t, 2, trail.Version)

	r.sync(pupil(1, "al", 1).deleted(), pupil(3, "di", 3))
	r.expect("pupil", "id,name", "2|bo", "3|di")
	require.Empty(t, r.parked())
}

func TestRecordsThatWereWronglyPresumedNewAreLookedUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, openPostgres(t), keyed(rule("pupil", "desk", "seat", "name"), "seat"))
	r.setBulk(true)
	r.sync(pupil(1, "an", 1))
	delete(r.hub.records, pupil(1, "", 0).name()) // so that the hub sends an insert again
	r.sync(pupil(1, "an", 2), pupil(2, "bo", 3))
	r.expect("desk", "seat,name", "2|an", "3|bo")
}

func TestABulkLoadUpdatesTheRowsThatExist(t *testing.T) {
	t.Parallel()
	r := newRig(t, openPostgres(t), copyPupil)
	r.setBulk(true)
	r.sql.Exec("INSERT INTO pupil (id, name, own) VALUES (2, 'old', 'theirs')")
	r.sync(pupil(1, "an", 1), pupil(2, "bo", 2), pupil(3, "bad", 3))
	r.expect("pupil", "id,name,own", "1|an|NULL", "2|bo|theirs")
	require.Len(t, r.parked(), 1)
}

// interrupted is a feed that calls a function after each page.
type interrupted struct {
	client.Feed
	after func(wire.Query)
}

func (f interrupted) Page(ctx context.Context, q wire.Query) (wire.Page, error) {
	page, err := f.Feed.Page(ctx, q)
	f.after(q)
	return page, err
}

func TestARepairDoesNotUndoAChangeWhoseVersionIsUnsaved(t *testing.T) {
	t.Parallel()
	r := bulkLoaded(t, pupil(1, "an", 1), pupil(2, "bo", 2))
	r.sql.Exec("UPDATE pupil SET name = 'x'")
	changed := false
	feed := interrupted{Feed: r.hub, after: func(q wire.Query) {
		if q.Cursor != "" && !changed { // the page that confirms the differences
			changed = true
			r.sync(pupil(1, "al", 1))
		}
	}}
	repairer := &rig{t: t, database: r.database, hub: r.hub, engine: writer.New(r.engine.Def, feed, r.Target)}
	require.Equal(t, []string{"different|2|name|true"}, repairer.verify(writer.VerifyOptions{Repair: true}))
	r.expect("pupil", "id,name", "1|al", "2|bo")
}

func TestANewSiblingRespectsVersionsThatAreUnsaved(t *testing.T) {
	t.Parallel()
	db, h := openPostgres(t), newHub()
	open := func(scope wire.Scope) *rig {
		return join(t, db, h, config.Subscriber{Name: string(scope), Scope: scope, Rules: []config.Rule{copyPupil}}, writer.SiteInfo{})
	}
	a := open("a")
	a.sync(pupil(1, "an", 1).in("a", "b"))
	b := open("b")
	require.NoError(t, b.engine.Reload(ctx, b.state()))
	first, err := client.Fetch(ctx, b.engine.Feed, wire.Query{View: b.engine.Reads(), Cursor: b.state().Cursor})
	require.NoError(t, err)

	a.sync(pupil(1, "al", 1).in("a"))
	require.EqualValues(t, 2, a.state().UnsavedVersion)
	_, err = b.engine.Apply(ctx, b.state(), first.Delivery)
	require.NoError(t, err)
	b.sync()
	a.expect("pupil", "id,name", "1|al")
}

func TestASiblingsUnsavedVersionsDoNotCoverAnEntityThatItHasSetAside(t *testing.T) {
	t.Parallel()
	db, h := openPostgres(t), newHub()
	db.sql.Exec(createKid + ";" + createBadge)
	open := func(scope wire.Scope) *rig {
		return join(t, db, h, config.Subscriber{Name: string(scope), Scope: scope, Rules: untied}, writer.SiteInfo{})
	}
	a, b := open("a"), open("b")
	a.follow(pupil(1, "an", 1), card(1, "red", 1))
	require.NoError(t, b.engine.Reload(ctx, b.state()))
	db.sql.Exec("ALTER TABLE kid RENAME TO away")
	a.follow(pupil(1, "al", 1).in("b"))
	first, err := client.Fetch(ctx, b.engine.Feed, wire.Query{View: b.engine.Reads(), Cursor: b.state().Cursor})
	require.NoError(t, err)
	a.drain(card(1, "blue", 1))
	require.EqualValues(t, 3, a.state().UnsavedVersion)

	db.sql.Exec("ALTER TABLE away RENAME TO kid")
	_, err = b.engine.Apply(ctx, b.state(), first.Delivery)
	require.NoError(t, err)
	a.follow()
	b.follow()
	require.True(t, a.state().Settled())
	a.expect("kid", "id,name", "1|al")
}

// torn is a target whose commit can fail halfway, as a search cluster's can: only the parked entries are then saved.
type torn struct {
	target.Target
	tears bool
}

func (to *torn) Begin(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	tx, err := to.Target.Begin(ctx, subscriber, step)
	if err != nil || !to.tears {
		return tx, err
	}
	before, err := to.Checkpoint(ctx, subscriber)
	return tornTx{Tx: tx, state: before.State}, err
}

type tornTx struct {
	target.Tx
	state []byte
}

func (x tornTx) Commit(ctx context.Context, entries []target.LedgerEntry, _ []byte) error {
	entries = slices.DeleteFunc(entries, func(e target.LedgerEntry) bool { return e.Namespace != "refused" })
	return cmp.Or(x.Tx.Commit(ctx, entries, x.state), errCrash)
}

func TestARecordLeftParkedByACrashDoesNotUndoALaterChange(t *testing.T) {
	t.Parallel()
	db := openLoose(t)
	to := &torn{Target: db.Target}
	db.Target = to
	r := newRig(t, db, copyPupil)
	r.setBulk(true)
	r.sync(pupil(1, "an", 1))
	r.hub.commit(pupil(1, "bad", 1))
	to.tears = true
	_, err := r.step()
	require.ErrorIs(t, err, errCrash)
	to.tears = false
	r.sync(pupil(1, "al", 1), pupil(2, "bad", 2))

	r.sql.Exec("ALTER TABLE pupil DROP CONSTRAINT polite")
	_, _, err = r.engine.RetryAll(ctx)
	require.NoError(t, err)
	r.expect("pupil", "id,name", "1|al", "2|bad")
	require.Empty(t, r.parked())
}
