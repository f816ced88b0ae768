package writer_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// auditedHub answers audits as a test wishes.
type auditedHub struct {
	*hub
	audit func(wire.AuditQuery) (wire.Audit, error)
}

func (h auditedHub) Audit(_ context.Context, q wire.AuditQuery) (wire.Audit, error) {
	return h.audit(q)
}

func (r *rig) verifyAudited(how writer.VerifyOptions, audit wire.Audit, failure error) writer.Findings {
	feed := auditedHub{hub: r.hub, audit: func(q wire.AuditQuery) (wire.Audit, error) {
		require.Equal(r.t, how.Scheduled, q.Latest)
		return audit, failure
	}}
	found, err := writer.New(r.engine.Def, feed, r.Target).Verify(ctx, how)
	require.NoError(r.t, err)
	return found
}

func TestAProofIsAsOldAsItsWeakestLink(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1))
	yesterday := time.Now().Add(-24 * time.Hour)
	require.Equal(t, yesterday, r.verifyAudited(writer.VerifyOptions{Scheduled: true}, wire.Audit{At: yesterday}, nil).EqualAt())

	found := r.verifyAudited(writer.VerifyOptions{}, wire.Audit{At: time.Now().Add(time.Hour), Fresh: true, Mended: 2}, nil)
	require.Equal(t, found.ComparedAt, found.EqualAt())
	require.EqualValues(t, 2, found.Source.Mended)

	require.Zero(t, r.verifyAudited(writer.VerifyOptions{}, wire.Audit{Reason: "an old hub"}, nil).EqualAt())

	found = r.verifyAudited(writer.VerifyOptions{}, wire.Audit{}, &wire.StalledError{Entity: "pupil", Reason: "no triggers"})
	require.True(t, found.Source.Blocked)
	require.Equal(t, 1, found.Rows)
	require.Zero(t, found.EqualAt())
}

// lateHub gains a batch when an audit ends, which is after the first page has been read.
type lateHub struct {
	*hub
	pageRead chan struct{}
	markRead func()
	audit    wire.Audit
	change   func()
}

func (h lateHub) Page(ctx context.Context, q wire.Query) (wire.Page, error) {
	defer h.markRead()
	return h.hub.Page(ctx, q)
}

func (h lateHub) Audit(context.Context, wire.AuditQuery) (wire.Audit, error) {
	<-h.pageRead
	h.change()
	return h.audit, nil
}

func TestVerifyComparesWhatTheHubGainsDuringTheAudit(t *testing.T) {
	t.Parallel()
	for mended := range int64(2) {
		r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1))
		feed := lateHub{hub: r.hub, pageRead: make(chan struct{}), audit: wire.Audit{At: time.Now(), Fresh: true, Mended: mended}}
		feed.markRead = sync.OnceFunc(func() { close(feed.pageRead) })
		r.sql.Exec(`CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM pupil WHERE id = 2; RETURN NULL; END';
			CREATE TRIGGER lose AFTER INSERT ON pupil EXECUTE FUNCTION lose()`)
		feed.change = func() { r.sync(pupil(2, "bo", 2)) }
		found, err := writer.New(r.engine.Def, feed, r.Target).Verify(ctx, writer.VerifyOptions{})
		require.NoError(t, err)
		require.Equal(t, 2, found.Rows)
		require.Equal(t, map[writer.Fault]int{writer.Missing: 1}, found.Found)
	}
}

// behindHub logs a committed change only when a barrier asks for it. Its audit lasts until a page has been read.
type behindHub struct {
	lateHub
	catchUp func()
}

func (h behindHub) Barrier(ctx context.Context, view wire.View) (wire.Barrier, error) {
	h.catchUp()
	return h.hub.Barrier(ctx, view)
}

func TestVerifyFindsTheRowOfADeleteThatTheHubHadYetToLog(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1), pupil(2, "bo", 2))
	r.sql.Exec(`CREATE RULE keep AS ON DELETE TO pupil DO INSTEAD NOTHING`)
	feed := behindHub{catchUp: sync.OnceFunc(func() { r.sync(pupil(2, "", 0).deleted()) })}
	feed.lateHub = lateHub{hub: r.hub, pageRead: make(chan struct{}), audit: wire.Audit{At: time.Now(), Fresh: true}, change: func() {}}
	feed.markRead = sync.OnceFunc(func() { close(feed.pageRead) })
	found, err := writer.New(r.engine.Def, feed, r.Target).Verify(ctx, writer.VerifyOptions{})
	require.NoError(t, err)
	require.Equal(t, map[writer.Fault]int{writer.Foreign: 1}, found.Found)
}

func TestAProofCountsNeitherParkedNorForeignRows(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1), pupil(2, "bad", 2), pupil(3, "cy", 3))
	prove := func(how writer.VerifyOptions) store.Proof {
		proof := r.verifyAudited(how, wire.Audit{At: time.Now(), Fresh: true}, nil).Proof(r.engine.Def, "run")
		r.sync()
		return writer.CurrentProof(proof, r.engine.Def, r.state())
	}
	r.sql.Exec("UPDATE pupil SET name = 'x' WHERE id = 1; INSERT INTO pupil VALUES (9, 'theirs')")
	proof := prove(writer.VerifyOptions{})
	require.Equal(t, 1, proof.Differences)
	require.Equal(t, 1, proof.Foreign)

	proof = prove(writer.VerifyOptions{Repair: true})
	require.Zero(t, proof.Differences)
	require.Zero(t, proof.EqualAt, "a record is parked")

	r.sync(pupil(2, "bo", 2))
	delete(r.hub.records, pupil(3, "", 0).name())
	proof = prove(writer.VerifyOptions{Repair: true})
	require.NotZero(t, proof.EqualAt, "the reload that the repair starts voids nothing")
	require.Equal(t, 1, proof.Foreign)

	require.Equal(t, proof, writer.CurrentProof(proof, r.engine.Def, writer.State{}), "the target cannot be asked")
	for _, change := range []func(*config.Subscriber){
		func(def *config.Subscriber) { def.Scope = "51" },
		func(def *config.Subscriber) { def.Target = "postgres://elsewhere/db" },
		func(def *config.Subscriber) { def.Rules = []config.Rule{pupilDesk} },
	} {
		def := r.engine.Def
		change(&def)
		require.Zero(t, writer.CurrentProof(proof, def, writer.State{}))
	}
	require.NoError(t, r.engine.Reload(ctx, r.state()))
	require.Zero(t, writer.CurrentProof(proof, r.engine.Def, r.state()))
}

func TestVerifyReportsUnusableTablesAndComparesTheOthers(t *testing.T) {
	t.Parallel()
	created := with(rule("pupil", "made", "id", "name"), func(r *config.Rule) { r.Create = true })
	r := loaded(t, []config.Rule{created, pupilDesk, rule("pupil", "locker", "id", "seat"), copyPupil}, pupil(1, "an", 1))
	r.sql.Exec("DROP TABLE made, desk; ALTER TABLE locker DROP seat; UPDATE pupil SET name = 'x'")
	before := r.state().Step
	found, err := r.engine.Verify(ctx, writer.VerifyOptions{})
	require.NoError(t, err)
	var lines []string
	for _, d := range found.Differences {
		lines = append(lines, line(d.Fault, d.Table, strings.Contains(d.Reason, "create")))
	}
	require.ElementsMatch(t, []string{"unusable|made|true", "unusable|desk|true", "unusable|locker|false", "different|pupil|false"}, lines)
	require.Equal(t, "0", r.sql.Text("SELECT count(*) FROM pg_tables WHERE tablename = 'made'"))
	require.Equal(t, before, r.state().Step)
}

func TestAnUnusableTableIsNoLastingDifference(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{pupilDesk, copyPupil}, pupil(1, "an", 1))
	r.sql.Exec("ALTER TABLE desk RENAME TO gone")
	found, err := r.engine.Verify(ctx, writer.VerifyOptions{})
	require.NoError(t, err)
	require.False(t, found.Conclusive())

	r.sql.Exec("UPDATE pupil SET name = 'x'")
	found, err = r.engine.Verify(ctx, writer.VerifyOptions{})
	require.NoError(t, err)
	require.True(t, found.Conclusive())
	require.Equal(t, 1, found.Proof(r.engine.Def, "run").Differences)
}

func TestDifferencesOutlastTheReloadOfAnotherEntity(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil, rule("card", "member", "id", "club=name")}, pupil(1, "an", 1), card(7, "red", 1))
	r.sql.Exec("UPDATE pupil SET name = 'x'")
	found, err := r.engine.Verify(ctx, writer.VerifyOptions{})
	require.NoError(t, err)
	proof := found.Proof(r.engine.Def, "run")

	require.NoError(t, r.engine.ReloadEntities(ctx, r.state(), []string{"card"}))
	r.drain()
	r.expect("pupil", "id,name", "1|x")
	require.Equal(t, 1, writer.CurrentProof(proof, r.engine.Def, r.state()).Differences)

	require.NoError(t, r.engine.Reload(ctx, r.state()))
	require.Zero(t, writer.CurrentProof(proof, r.engine.Def, r.state()))
}

func TestVerifyAfterAnEntityHasReloadedAlone(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1))
	require.NoError(t, r.engine.ReloadEntities(ctx, r.state(), []string{"pupil"}))
	r.drain()
	r.sql.Exec("UPDATE pupil SET name = 'x'")
	require.Equal(t, []string{"different|1|name|true"}, r.verify(writer.VerifyOptions{Repair: true}))
	r.expect("pupil", "id,name", "1|an")
}

func TestRepairLeavesAStalledEntityAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, openPostgres(t), copyPupil, pupilDesk, rule("card", "member", "id", "club=name"))
	r.follow(pupil(1, "an", 1), pupil(2, "bo", 2), card(7, "red", 1))
	delete(r.hub.records, pupil(2, "", 0).name())
	r.sql.Exec("ALTER TABLE desk RENAME TO gone; UPDATE pupil SET name = 'x'; DELETE FROM member")
	left := []string{"unusable|||false", "different|1|name|false", "extra|2||false"}
	require.ElementsMatch(t, append(left, "missing|7,red||true"), r.verify(writer.VerifyOptions{Repair: true}))
	r.expect("pupil", "id,name", "1|x", "2|x")

	r.sql.Exec("ALTER TABLE member RENAME TO gone_too") // now every entity is stalled
	require.ElementsMatch(t, append(left, "unusable|||false"), r.verify(writer.VerifyOptions{Repair: true}))
}
