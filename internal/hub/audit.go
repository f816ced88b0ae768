package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
)

const (
	auditPoll      = 3 * time.Second // while no page is due
	askedAuditPoll = 100 * time.Millisecond
)

// ScheduleAudit makes a paced audit of entities due, of all if none is named. KeepAuditing carries it out.
func (h *Hub) ScheduleAudit(ctx context.Context, names []string) error {
	_, catalog, err := h.Current(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, err := catalog.Entity(name); err != nil {
			return fmt.Errorf("%w: %w", ErrNoEntity, err)
		}
	}
	if len(names) == 0 {
		for _, e := range catalog.Entities {
			names = append(names, e.Name)
		}
	}
	return h.site.Audits().Schedule(ctx, catalog.WithRecords(names))
}

// WithRecords returns those of some entities that are not entities of events.
func (c *Catalog) WithRecords(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return c.byName[name] == nil || c.byName[name].Events })
}

// KeepAuditing audits the next page that is due, and then waits until another may be. The hub calls it in a loop.
func (h *Hub) KeepAuditing(ctx context.Context) error {
	page, found, err := h.site.Audits().Claim(ctx, nil, auditLease)
	if err != nil {
		return err
	}
	rest := auditPoll
	if found {
		rest, err = h.auditPage(ctx, page)
	}
	_, stalled := errors.AsType[*wire.StalledError](err) // that is for the entity's state to show
	if err != nil && !stalled {
		return err
	}
	sleep.For(ctx, min(rest, auditPoll)) // the store keeps a longer rest, which does not hold up an unpaced page
	return nil
}

// AwaitAudit returns once entities are proven equal to the source as of a time, for which store.Audits.Ask must have
// been called. It audits pages itself, so it needs a running hub only if something differs.
// A stalled or paused entity gives a *wire.StalledError.
func (h *Hub) AwaitAudit(ctx context.Context, names []string, since time.Time) error {
	if err := h.Look(ctx); err != nil { // a stall may have ended, or begun, since the last look
		return err
	}
	for {
		states, err := h.site.Entities().States(ctx)
		if err != nil {
			return err
		}
		var unproven []string
		for _, e := range states {
			switch {
			case !slices.Contains(names, e.Name):
			case e.Broken != "":
				return &wire.StalledError{Entity: e.Name, Reason: e.Broken}
			case e.Paused:
				return &wire.StalledError{Entity: e.Name, Reason: PausedReason}
			case e.ProvenAt().Before(since):
				unproven = append(unproven, e.Name)
			}
		}
		if len(unproven) == 0 {
			return nil
		}
		if err := h.auditAskedPages(ctx, unproven); err != nil {
			return err
		}
	}
}

// PausedReason is why a paused entity cannot be audited.
const PausedReason = "it is paused, so it cannot be compared with the source; resume it at the hub"

// auditAskedPages audits at most as many pages as there are entities. If none is due, it waits a little.
func (h *Hub) auditAskedPages(ctx context.Context, names []string) error {
	for i := range names {
		page, found, err := h.site.Audits().Claim(ctx, names, auditLease)
		if err != nil {
			return err
		}
		if !found && i > 0 {
			return nil
		}
		if !found {
			return sleep.For(ctx, askedAuditPoll)
		}
		if _, err := h.auditPage(ctx, page); err != nil {
			return err
		}
	}
	return nil
}
