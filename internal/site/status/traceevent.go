package status

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// clockSlack allows for a source whose clock is ahead of the store's.
const clockSlack = time.Minute

// readEvent looks for an event where it passes, in order: in the source, among the waiting events, and in the batches.
// So one that moves on meanwhile is still found.
func (t *tracer) readEvent(ctx context.Context) error {
	id := strings.ToLower(t.Key[0])
	t.Key = wire.Key{id}
	t.readChanges(ctx)

	waiting, err := t.site.Store.Events().Search(ctx, store.WaitingFilter{Entity: t.Entity, ID: id, Limit: 1})
	if err != nil {
		return err
	}
	if len(waiting) > 0 && t.reads(t.Within, waiting[0].Scope) {
		t.judgeWaiting(waiting[0])
		return nil
	}
	sent, err := t.site.Store.Events().Sent(ctx, t.entity.ID, id)
	if errors.Is(err, wire.ErrNotFound) {
		return t.readUnsent(ctx)
	}
	if err != nil {
		return err
	}
	if !t.reads(t.Within, sent.Scope) {
		t.trace.Judgement = t.eventNotFound()
		return nil
	}
	return t.addSent(ctx, sent)
}

func (t *tracer) judgeWaiting(e store.WaitingEvent) {
	t.eventScope = []wire.Scope{e.Scope}
	t.trace.DueAt = e.DueAt
	switch {
	case time.Now().After(e.DueAt):
		t.trace.Judgement = t.yetToPublish()
	case e.MergeKey != "":
		t.trace.Judgement = judged(VerdictWaiting, note("It waits for its merge window to close."))
	default:
		t.trace.Judgement = judged(VerdictWaiting, note("It waits for its time."))
	}
}

func (t *tracer) addSent(ctx context.Context, sent store.SentEvent) error {
	t.eventScope = []wire.Scope{sent.Scope}
	if sent.Expires != nil {
		t.expires = *sent.Expires
	}
	t.trace.Judgement = judged(VerdictPublished, note("It went out in batch %s.", batchText(sent.Batch)))
	if sent.ID != t.Key[0] {
		t.trace.Judgement = judged(VerdictMerged, note("It went out in the digest %s, in batch %s.", sent.ID, batchText(sent.Batch)))
		t.Key = wire.Key{sent.ID} // subscribers know it by that key
	}
	return t.addPublications(ctx, store.Publication{Scope: sent.Scope, Op: wire.Event, Versions: []int64{sent.Batch}})
}

func (t *tracer) eventNotFound() Judgement {
	if t.trace.Unread != "" {
		return judged(VerdictUnknown, note("The hub does not have it, and the source cannot be read."), t.hubReasons()...)
	}
	return judged(VerdictNotFound, note("No such event is kept. Check the key."))
}

// readUnsent judges an event that neither waits nor is kept under its own key, from what the source recorded of it.
func (t *tracer) readUnsent(ctx context.Context) error {
	t.trace.Judgement = t.eventNotFound()
	i := slices.IndexFunc(t.trace.Changes, func(c source.Trace) bool { return c.Event != nil })
	if i < 0 {
		return nil
	}
	emitted := t.trace.Changes[i]
	scope, err := wire.ParseScope(emitted.Event.Scope)
	if err != nil {
		scope = wire.NewScope(emitted.Event.Scope) // as the hub does
	}
	if !t.reads(t.Within, scope) {
		return nil
	}
	t.eventScope = []wire.Scope{scope}
	if slices.ContainsFunc(t.trace.Changes, func(c source.Trace) bool { return c.Type == source.Delete.Type(t.entity.Code) }) {
		t.trace.Judgement = judged(VerdictCancelled, note("It was cancelled, and will never be sent."))
		return nil
	}
	ready, due := t.eventTimes(emitted.Event)
	if t.entity.Expire > 0 {
		t.expires = due.Add(time.Duration(t.entity.Expire))
	}
	sent, logReaches, err := t.searchSent(ctx, emitted.Event, scope, ready)
	if errors.Is(err, wire.ErrNotFound) {
		t.trace.Judgement = t.judgeUnsent(emitted, logReaches)
		return nil
	}
	if err != nil {
		return err
	}
	return t.addSent(ctx, sent)
}

// eventTimes returns when an event was emitted or asked to be delivered, and the latest time at which it is due.
func (t *tracer) eventTimes(e *source.Event) (ready, due time.Time) {
	ready = e.At
	if e.DeliverAt.After(ready) {
		ready = e.DeliverAt
	}
	if e.MergeKey == "" {
		return ready, ready
	}
	return ready, ready.Add(t.entity.MergeWindow())
}

// searchSent looks for an event in the digests and in the log. It also reports whether the log reaches back to the event.
func (t *tracer) searchSent(
	ctx context.Context, e *source.Event, scope wire.Scope, ready time.Time,
) (sent store.SentEvent, logReaches bool, err error) {
	err = t.site.Store.View(ctx, func(view *store.View) error {
		after, err := view.Before(ctx, ready.Add(-clockSlack))
		if err != nil {
			return err
		}
		logReaches = after >= view.Head.LogFrom
		if e.MergeKey != "" {
			sent, err = view.DigestOf(ctx, t.entity.ID, scope, t.Key[0], after)
			if !errors.Is(err, wire.ErrNotFound) {
				return err
			}
		}
		sent, err = view.LoggedEvent(ctx, t.Entity, scope, t.Key[0], after)
		return err
	})
	return sent, logReaches, err
}

func (t *tracer) judgeUnsent(emitted source.Trace, logReaches bool) Judgement {
	expired := !t.expires.IsZero() && time.Now().After(t.expires)
	switch {
	case expired && logReaches:
		return judged(VerdictExpired, note("It expired before the hub could publish it."))
	case !expired && (!emitted.Archived || t.entityState().HasPending):
		return t.yetToPublish()
	}
	return judged(VerdictUnknown, note("It is older than what the hub keeps."))
}
