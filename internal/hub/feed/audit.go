package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/store"
)

// AuditsPerHour is how many audits a grant may start in any hour. To join one that is already due is free.
const AuditsPerHour = 6

// Audit compares the hub's records of a view's entities with the source, mends them, and tells as of when they were equal.
func (f Feed) Audit(ctx context.Context, q wire.AuditQuery) (wire.Audit, error) {
	f, err := f.pin(ctx)
	if err != nil {
		return wire.Audit{}, err
	}
	view, err := f.permitAudit(q.View)
	if err != nil {
		return wire.Audit{}, err
	}
	if q.Latest {
		return f.latestAudit(ctx, view, "no new audit was asked for")
	}
	now, err := f.site.Audits().Now(ctx)
	if err != nil {
		return wire.Audit{}, err
	}
	return f.auditSince(ctx, view, now)
}

// permitAudit is permit without the entities of events, which have no records. The result may have no entities at all.
func (f Feed) permitAudit(view wire.View) (wire.View, error) {
	view, err := f.permit(view)
	view.Entities = f.state.catalog.WithRecords(view.Entities)
	return view, err
}

// auditSince waits for an audit that began at or after a time of the store's clock. It may be repeated with the same time.
func (f Feed) auditSince(ctx context.Context, view wire.View, since time.Time) (audit wire.Audit, err error) {
	defer func() { err = f.hideAuditStall(err) }()
	if len(view.Entities) == 0 {
		return wire.Audit{At: since, Fresh: true}, nil
	}
	// With the zero time, this only finds a stalled or paused entity, for which no audit is started or charged.
	if err := f.hub.AwaitAudit(ctx, view.Entities, time.Time{}); err != nil {
		return audit, err
	}
	// This starts nothing. It keeps a verify that retries while the hub above a relay is down from spending its grant's quota.
	if _, err := f.auditAbove(ctx, wire.AuditQuery{View: view, Latest: true}); err != nil {
		return audit, err
	}
	var quota store.AuditQuota
	if f.token != "" {
		quota = store.AuditQuota{Grant: f.grant.Name, Passes: AuditsPerHour, Period: time.Hour}
	}
	refusedUntil, err := f.site.Audits().Ask(ctx, view.Entities, since, quota)
	if err != nil {
		return audit, err
	}
	if !refusedUntil.IsZero() {
		return f.latestAudit(ctx, view, fmt.Sprintf("no new audit was started: grant %s may start %d an hour, and the next at %s",
			f.grant.Name, AuditsPerHour, refusedUntil.UTC().Add(time.Second).Format(time.RFC3339)))
	}
	audit, err = f.auditAbove(ctx, wire.AuditQuery{View: view})
	if err != nil {
		return wire.Audit{}, err
	}
	if err := f.hub.AwaitAudit(ctx, view.Entities, since); err != nil {
		return wire.Audit{}, err
	}
	if _, err := f.hub.Barrier(ctx, view.Entities); err != nil { // a relay has yet to take what was mended above
		return wire.Audit{}, err
	}
	mended, err := f.site.Audits().Mended(ctx, view, f.state.catalog.Shared, since)
	if err != nil {
		return wire.Audit{}, err
	}
	audit.Mended += mended
	audit.At, err = f.provenAt(ctx, view, audit.At)
	return audit, err
}

// latestAudit tells what the last audits have proved, with the reason why there is no new one.
func (f Feed) latestAudit(ctx context.Context, view wire.View, reason string) (wire.Audit, error) {
	if len(view.Entities) == 0 {
		return wire.Audit{At: time.Now().UTC(), Reason: reason}, nil
	}
	above, err := f.auditAbove(ctx, wire.AuditQuery{View: view, Latest: true})
	if err != nil {
		return wire.Audit{}, err
	}
	at, err := f.provenAt(ctx, view, above.At)
	return wire.Audit{At: at, Reason: reason}, err
}

// auditAbove passes a question to the hub above a relay. Any other hub reads the source itself, which is always fresh.
func (f Feed) auditAbove(ctx context.Context, q wire.AuditQuery) (wire.Audit, error) {
	relay, isRelay := f.hub.Copy()
	if !isRelay {
		return wire.Audit{Fresh: true}, nil
	}
	audit, err := relay.AuditUpstream(ctx, q)
	if audit.Reason != "" {
		audit.Reason = wire.Clip("upstream, " + audit.Reason)
	}
	return audit, err
}

// provenAt returns the earliest proof among a view's entities and, for a relay, the hub above. It is zero if one has none.
func (f Feed) provenAt(ctx context.Context, view wire.View, above time.Time) (time.Time, error) {
	if _, isRelay := f.hub.Copy(); isRelay && above.IsZero() {
		return time.Time{}, nil
	}
	states, err := f.site.Entities().States(ctx)
	if err != nil {
		return time.Time{}, err
	}
	at := above
	for _, e := range states {
		if !slices.Contains(view.Entities, e.Name) {
			continue
		}
		if e.AuditedAt == nil {
			return time.Time{}, nil
		}
		at = earlier(at, e.AuditedAt.UTC())
	}
	return at, nil
}

// hideAuditStall is hideStall, except that a grant may know that an entity is paused.
func (f Feed) hideAuditStall(err error) error {
	if stalled, ok := errors.AsType[*wire.StalledError](err); ok && stalled.Reason == hub.PausedReason {
		return stalled
	}
	return f.hideStall(err)
}
