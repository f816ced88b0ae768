package status

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

func TestALedgerCountsOnlyWhileNothingPutsItInDoubt(t *testing.T) {
	written := Arrival{Trail: writer.Trail{Version: 5, Reached: 5, Rows: []writer.Row{{Table: "pupil"}}}}
	running := SubscriberStatus{Activity: Activity{Running: true}}
	blockedBy := func(part Part) SubscriberStatus {
		return SubscriberStatus{Activity: Activity{Running: true, Reasons: []Reason{{Part: part, Text: "down"}}}}
	}
	latest := Publication{Batch: 5}
	assert.Equal(t, VerdictWritten, judgeRecord(written, blockedBy(PartTemporal), latest).Verdict)
	assert.Equal(t, VerdictOnItsWay, judgeRecord(written, running, Publication{Batch: 6}).Verdict)
	assert.Equal(t, VerdictUnknown, judgeRecord(written, blockedBy(PartTarget), latest).Verdict)
	assert.Equal(t, VerdictUnknown, judgeRecord(written, SubscriberStatus{Differences: 1}, latest).Verdict)

	unread := Arrival{Unread: "refused"}
	assert.Equal(t, VerdictOnItsWay, judgeUnread(unread, SubscriberStatus{Batch: 4, KnownAt: time.Now()}, latest).Verdict)
	assert.Equal(t, VerdictUnknown, judgeUnread(unread, SubscriberStatus{Batch: 5, KnownAt: time.Now()}, latest).Verdict)

	assert.Equal(t, VerdictWritten, judgeWithoutHub(written, running).Verdict)
	assert.Equal(t, VerdictUnknown, judgeWithoutHub(written, blockedBy(PartHub)).Verdict)
	assert.Equal(t, VerdictOutside, judgeWithoutHub(Arrival{}, running).Verdict)
	assert.Equal(t, VerdictUnknown, judgeWithoutHub(Arrival{}, blockedBy(PartHub)).Verdict)
}

func TestAnEventIsTakenOnlyWithEvidence(t *testing.T) {
	now := time.Now()
	sent := Publication{Batch: 5, Scope: "north", scanned: now.Add(-time.Hour)}
	reading := writer.EventViews{{Entities: []string{"notice"}}}
	widened := writer.EventViews{{Scope: "south", Entities: []string{"notice"}}, {After: now.UnixMilli(), Entities: []string{"notice"}}}
	for name, c := range map[string]struct {
		trail   writer.Trail
		applied store.Applied
		expires time.Time
		want    Verdict
	}{
		"passed":                 {trail: writer.Trail{Reached: 5, EventViews: reading}, want: VerdictTaken},
		"not yet passed":         {trail: writer.Trail{Reached: 4, EventViews: reading}, want: VerdictOnItsWay},
		"scope widened later":    {trail: writer.Trail{Reached: 9, EventViews: widened}, want: VerdictNotReceived},
		"start not recorded":     {trail: writer.Trail{Reached: 9}, applied: store.Applied{At: now, Loading: true}, want: VerdictUnknown},
		"only an Apply recorded": {trail: writer.Trail{Reached: 9}, applied: store.Applied{At: now}, want: VerdictTaken},
		"applied too late": {
			trail: writer.Trail{Reached: 5, EventViews: reading}, applied: store.Applied{At: now}, expires: now.Add(-time.Minute),
			want: VerdictExpired,
		},
		"applied in time": {
			trail: writer.Trail{Reached: 5, EventViews: reading}, applied: store.Applied{At: sent.scanned}, expires: now.Add(-time.Minute),
			want: VerdictTaken,
		},
	} {
		tr := tracer{TraceQuery: TraceQuery{Entity: "notice"}, entity: &hub.Entity{}, expires: c.expires}
		assert.Equal(t, c.want, tr.judgeEvent(Arrival{Trail: c.trail}, SubscriberStatus{}, c.applied, sent).Verdict, name)
	}
}
