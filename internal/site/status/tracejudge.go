package status

import (
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
)

// judgeUpstream returns the verdict for a reader of a scope if the hub alone decides it: the record is not
// for that scope, or the hub has not published what the source has.
func (t *tracer) judgeUpstream(reader wire.Scope) (j Judgement, decided bool) {
	atHub := t.trace.Judgement
	published := t.latestFor(reader).Batch > 0
	switch {
	case t.readsAny(reader, t.unpublished), t.uncompared && (published || reader == t.Within):
		return atHub, true
	case t.uncompared:
		return judged(VerdictUnknown, note("No batch has had it in this scope, and the source cannot be read."), atHub.Reasons...), true
	case published:
		return Judgement{}, false
	case t.readsAny(reader, t.eventScope), atHub.Verdict == VerdictNotFound, t.entity.Events && t.eventScope == nil:
		return atHub, true
	}
	return judged(VerdictOutside, note("It is not in this subscriber's scope.")), true
}

func yetToTake(latest Publication, a Activity) Judgement {
	batch := batchText(latest.Batch)
	switch a.State {
	case Paused:
		return judged(VerdictOnItsWay, note("The subscriber is paused, and has yet to take batch %s.", batch), a.Reasons...)
	case Stopped:
		return judged(VerdictOnItsWay, note("No process runs the subscriber, which has yet to take batch %s.", batch), a.Reasons...)
	}
	return judged(VerdictOnItsWay, note("It has yet to take batch %s, which has the latest state.", batch), a.Reasons...)
}

// judgeUnread judges a subscriber whose ledger cannot be read, from the position that it was last known to have.
func judgeUnread(a Arrival, sub SubscriberStatus, latest Publication) Judgement {
	if len(sub.Reasons) == 0 {
		sub.Reasons = []Reason{{Part: PartTarget, Text: a.Unread}}
	}
	if !sub.KnownAt.IsZero() && sub.Batch < latest.Batch {
		return yetToTake(latest, sub.Activity)
	}
	return judged(VerdictUnknown, note("Its target cannot be asked."), sub.Reasons...)
}

// judgeRecord judges a subscriber's ledger against the publication that has the source's present state.
func judgeRecord(a Arrival, sub SubscriberStatus, latest Publication) Judgement {
	switch {
	case a.Version < latest.Batch && (a.Loading || a.Reached < latest.Batch):
		return yetToTake(latest, sub.Activity)
	case a.Version == 0 && isRemoval(latest.Op):
		a.Removed = true // it was gone before the subscriber loaded
	case a.Version == 0:
		return judged(VerdictNotReceived, note("It has read past batch %s without it. Verify and repair it.", batchText(latest.Batch)))
	}
	return judgeLedger(a, sub)
}

// judgeLedger tells what a subscriber made of the version that it has, unless the target may no longer agree with its ledger.
func judgeLedger(a Arrival, sub SubscriberStatus) Judgement {
	atTarget := slices.DeleteFunc(slices.Clone(sub.Reasons), func(r Reason) bool { return r.Part != PartTarget })
	switch {
	case a.Parked != nil:
		return judged(VerdictParked, Note{})
	case len(atTarget) > 0:
		return judged(VerdictUnknown, note("It was applied, but the target has had trouble since."), atTarget...)
	case sub.Differences > 0:
		return judged(VerdictUnknown, note("It was applied, but the last verify found differences at this target."))
	case a.Removed:
		return judged(VerdictRemoved, note("It was deleted, or has left the scope."))
	case len(a.Rows) == 0:
		return judged(VerdictFilteredOut, note("No rule makes a row of it."))
	}
	return judged(VerdictWritten, Note{})
}

// judgeEvent judges a published event. The ledger keeps no entry for one, so the evidence is what the subscriber
// was reading when it passed the batch, and the Apply that did so.
func (t *tracer) judgeEvent(a Arrival, sub SubscriberStatus, applied store.Applied, sent Publication) Judgement {
	batch := batchText(sent.Batch)
	view, recorded := a.EventViews.At(sent.scanned)
	passed := a.Reached >= sent.Batch && !a.Loading
	expired := !t.expires.IsZero() && time.Now().After(t.expires)
	switch {
	case a.Parked != nil:
		return judged(VerdictParked, Note{})
	case recorded && (!slices.Contains(view.Entities, t.Entity) || !t.reads(view.Scope, sent.Scope)):
		return judged(VerdictNotReceived, note("It did not read these events at the time of batch %s.", batch))
	case expired && (applied.At.IsZero() || applied.At.After(t.expires)):
		return judged(VerdictExpired, note("It expired before the subscriber had taken batch %s.", batch))
	case !passed && applied.At.IsZero():
		return yetToTake(sent, sub.Activity)
	case !recorded && (applied.At.IsZero() || applied.Loading):
		return judged(VerdictUnknown, note("It has read past batch %s, but may have started after it.", batch))
	case a.Loading && applied.Loading:
		return yetToTake(sent, sub.Activity)
	}
	return judged(VerdictTaken, note("It has read past batch %s.", batch))
}

// judgeWithoutHub judges a subscriber of a hub at another site. Only that hub can compare the record with the source,
// so the ledger counts as current only while the subscriber as a whole is.
func judgeWithoutHub(a Arrival, sub SubscriberStatus) Judgement {
	current := sub.Running && len(sub.Reasons) == 0 && !a.Loading && sub.LagSeconds <= MaxHealthyLag.Seconds()
	switch {
	case a.Unread != "":
		return judgeUnread(a, sub, Publication{})
	case a.Parked != nil:
		return judged(VerdictParked, Note{})
	case a.Event:
		return judged(VerdictUnknown, note("It is not parked here. Trace it at the hub to see whether it was sent."), sub.Reasons...)
	case a.Version == 0 && current && sub.LagSeconds == 0:
		return judged(VerdictOutside, note("The subscriber is up to date, and its scope has no such record."))
	case a.Version == 0:
		return judged(VerdictUnknown, note("It has not come, and the subscriber is not up to date. Trace it at the hub."), sub.Reasons...)
	case !current:
		return judged(VerdictUnknown, note("It has the state of batch %s, and a later one may wait.", batchText(a.Version)), sub.Reasons...)
	}
	return judgeLedger(a, sub)
}

// judgeConsumer judges a remote consumer, of which the hub knows only what it reported.
func (t *tracer) judgeConsumer(c ConsumerStatus, latest Publication) Judgement {
	if c.State == Unseen {
		return judged(VerdictNeverSeen, note("No holder of its grant has told a position."))
	}
	upstream, decided := t.judgeUpstream(c.Scope)
	batch := batchText(latest.Batch)
	reasons := t.relevant(c.Reasons)
	switch {
	case decided:
		return upstream
	case c.Batch < latest.Batch || c.State == Loading:
		return yetToTake(latest, Activity{State: c.State, Reasons: reasons})
	case c.Parked > 0:
		return judged(VerdictUnknown, note("It has read past batch %s, but has parked some records. Its own console lists them.", batch))
	case c.Differences > 0 || slices.ContainsFunc(reasons, func(r Reason) bool { return r.Part == PartTarget }):
		return judged(VerdictUnknown, note("It has read past batch %s, but reports trouble at its target.", batch), reasons...)
	case t.entity.Events:
		return judged(VerdictUnknown, note("It has read past batch %s, but may have started after it.", batch))
	}
	return judged(VerdictTaken, note("It has read past batch %s.", batch))
}
