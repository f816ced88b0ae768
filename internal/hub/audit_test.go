package hub_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/store"
)

const sixPupils = schools + `INSERT INTO pupil (id, name) SELECT i, 'p' || i FROM generate_series(1, 6) i`

// untraced runs SQL that leaves no change in the work table, and no trace in the catalog.
func (r *rig) untraced(sql string) {
	r.db.Exec("BEGIN; " + sql + "; DELETE FROM tidings.change WHERE xid = pg_current_xact_id(); COMMIT")
}

func (r *rig) askAudit(names ...string) time.Time {
	now, err := r.site.Audits().Now(ctx)
	require.NoError(r.t, err)
	_, err = r.site.Audits().Ask(ctx, names, now, store.AuditQuota{})
	require.NoError(r.t, err)
	return now
}

// auditPage audits the next page that is due, in a new process, and reports whether there was one.
func (r *rig) auditPage() bool {
	found, err := r.process().AuditNextPage(ctx)
	require.NoError(r.t, err)
	return found
}

// finishAudit audits pages until none is due, with a batch whenever one has suspects.
func (r *rig) finishAudit() {
	for r.auditPage() {
		if r.head().HasPending {
			r.drain()
		}
	}
}

func TestAnAuditMendsAndCountsWhatLeftNoTrace(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, sixPupils, pupils)
	require.NotNil(t, r.entityState("pupil").AuditedAt, "a load is a proof")
	r.untraced(`UPDATE pupil SET name = 'quiet' WHERE id = 1; DELETE FROM pupil WHERE id = 2;
		UPDATE pupil SET district = 'b' WHERE id = 3; INSERT INTO pupil (id, name, district) VALUES (9, 'new', 'c')`)
	require.False(t, r.auditPage())
	since := r.askAudit("pupil")
	r.finishAudit()

	r.converged("pupil")
	state := r.entityState("pupil")
	assert.False(t, state.ProvenAt().Before(since))
	assert.EqualValues(t, 4, state.Mended)
	for scope, want := range map[wire.Scope]int64{"": 4, "a": 3, "a/1": 3, "b": 1, "c/1": 1, "d": 0} {
		mended, err := r.site.Audits().Mended(ctx, wire.View{Scope: scope, Entities: []string{"pupil"}}, nil, since)
		require.NoError(t, err)
		assert.Equal(t, want, mended, scope)
	}

	before := r.head().Batch
	require.NoError(t, r.AwaitAudit(ctx, []string{"pupil"}, r.askAudit("pupil")))
	assert.Equal(t, before, r.head().Batch, "an audit that finds nothing makes no batch")
	state = r.entityState("pupil")
	assert.EqualValues(t, 0, state.Mended)
	assert.EqualValues(t, 4, state.MendedTotal)
}

func TestAnAuditFindsAKeyThatWasNeverPublished(t *testing.T) {
	t.Parallel()
	for name, sql := range map[string]string{
		"first":               `INSERT INTO pupil (id, name) VALUES (0, 'new')`,
		"in place of another": `UPDATE pupil SET id = 9 WHERE id = 4`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, tiny, sixPupils, pupils)
			r.untraced(sql)
			r.askAudit("pupil")
			r.finishAudit()
			r.converged("pupil")
		})
	}
}

func TestAnAuditDoesNotCountALiveChange(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, sixPupils, pupils)
	r.askAudit("pupil")
	require.True(t, r.auditPage())
	r.db.Exec(`UPDATE pupil SET name = 'live' WHERE id = 2`)
	require.True(t, r.auditPage())
	require.True(t, r.head().HasPending, "the record is a suspect")
	r.drain()

	// This time the suspect's change lies beyond what one batch takes.
	r.db.Exec(`UPDATE pupil SET name = 'x' WHERE id <> 3; UPDATE pupil SET name = 'live' WHERE id = 3`)
	require.True(t, r.auditPage())
	require.True(t, r.head().HasPending)
	r.drain()
	r.finishAudit()
	r.converged("pupil")
	assert.False(t, r.entityState("pupil").Auditing)
	assert.Zero(t, r.entityState("pupil").MendedTotal)
}

func TestAScheduledAuditRestsAndHoldsNothingUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, sixPupils, pupils, rooms)
	require.ErrorIs(t, r.ScheduleAudit(ctx, []string{"none"}), hub.ErrNoEntity)
	require.NoError(t, r.ScheduleAudit(ctx, nil))
	before := r.storeDB.Text(`SELECT now()`)
	require.True(t, r.auditPage())
	assert.Equal(t, "1", r.storeDB.Text(`SELECT count(*) FROM tidings_store.entity_audit
		WHERE rest_until > '`+before+`'::timestamptz + interval '19 ms'`))
	r.storeDB.Exec(`UPDATE tidings_store.entity_audit SET rest_until = now() + interval '1 h' WHERE started_at IS NOT NULL`)
	assert.False(t, r.auditPage(), "one entity's rest is every entity's")

	state := r.entityState("pupil")
	assert.True(t, state.Auditing)
	assert.False(t, state.Loading || state.HasPending)
	_, err := r.Barrier(ctx, []string{"pupil"})
	require.NoError(t, err)
	r.db.Exec(`UPDATE pupil SET name = 'live' WHERE id = 5`)
	assert.True(t, r.batch().Complete)

	// Who asks waits for no rest, and the page that was read before the question is read again.
	r.untraced(`UPDATE pupil SET name = 'quiet' WHERE id = 1`)
	r.askAudit("pupil")
	r.finishAudit()
	r.converged("pupil")
}

func TestAskersShareAPassAndAQuotaLimitsNewOnes(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, sixPupils, pupils)
	ask := func(grant string) (refused bool) {
		now, err := r.site.Audits().Now(ctx)
		require.NoError(t, err)
		until, err := r.site.Audits().Ask(ctx, []string{"pupil"}, now, store.AuditQuota{Grant: grant, Passes: 1, Period: time.Hour})
		require.NoError(t, err)
		return !until.IsZero()
	}
	assert.False(t, ask("a"))
	assert.False(t, ask("a"), "the pass has not begun")
	assert.False(t, ask("b"))
	require.True(t, r.auditPage())
	assert.True(t, ask("a"))
	assert.False(t, ask("b"), "to join was free")
}

func TestAnAuditOfAnUnreadableEntityGivesTheReason(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, sixPupils, config.Entity{Name: "pupil", Table: "pupil", Query: "SELECT id, 1 / guardian AS share FROM pupil"})
	r.untraced(`UPDATE pupil SET guardian = 0 WHERE id = 2`)
	var stalled *wire.StalledError
	require.ErrorAs(t, r.AwaitAudit(ctx, []string{"pupil"}, r.askAudit("pupil")), &stalled)
	assert.Contains(t, stalled.Reason, "SQLSTATE 22012")
	r.batch()
	assert.NotEmpty(t, r.entityState("pupil").Broken)
}
