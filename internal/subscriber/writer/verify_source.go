package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
)

// checkVerifiable returns an error that wraps errors.ErrUnsupported if the target cannot be read back.
func (e *Engine) checkVerifiable() error {
	if strings.HasPrefix(e.Def.Target.Scheme(), "webhook+") {
		return fmt.Errorf("a webhook cannot be read back, so there is nothing to verify (%w); "+
			"tidings status and tidings parked list tell what is not delivered", errors.ErrUnsupported)
	}
	return nil
}

// compareDuringAudit is a Verify that asks for an audit and writes nothing. An audit seldom changes the hub's records, so
// the target is compared meanwhile. If it does change them, the comparison starts again.
func (e *Engine) compareDuringAudit(ctx context.Context, hub wire.Hub) (Findings, error) {
	began := time.Now()
	auditing, endAudit := context.WithCancel(ctx)
	comparing, stop := context.WithCancel(ctx)
	defer stop()
	var audit errgroup.Group
	var source SourceCheck
	audit.Go(func() (err error) {
		defer endAudit()
		source, err = e.auditSource(ctx, hub, false)
		if err != nil || source.Mended > 0 {
			stop()
		}
		return err
	})
	// The comparison must not begin with records that the source has changed already. The audit ends with a barrier too.
	if !e.passesBarrier(auditing, e.recordsView(hub)) {
		<-auditing.Done()
	}
	v, err := e.compareTarget(comparing, VerifyOptions{}, audit.Wait)
	if err := audit.Wait(); err != nil {
		return Findings{}, err
	}
	if source.Mended > 0 || errors.Is(err, wire.ErrGone) || errors.Is(err, errNewSchema) {
		v, err = e.compareTarget(ctx, VerifyOptions{}, nil)
	}
	if err != nil {
		return Findings{}, err
	}
	v.Source = source
	v.ComparedAt = began
	return v.Findings, nil
}

func (e *Engine) passesBarrier(ctx context.Context, view wire.View) bool {
	if len(view.Entities) == 0 {
		return false
	}
	_, err := e.Feed.Barrier(ctx, view)
	return err == nil
}

// recordsView returns the subscriber's view of those of the hub's entities that have records.
func (e *Engine) recordsView(hub wire.Hub) wire.View {
	view := e.Reads()
	view.Entities = slices.DeleteFunc(slices.Clone(view.Entities), func(entity string) bool { return !offers(hub, entity, false) })
	return view
}

func offers(hub wire.Hub, entity string, events bool) bool {
	return slices.ContainsFunc(hub.Schemas, func(s wire.Schema) bool { return s.Entity == entity && s.Events == events })
}

// auditSource has the hub compare the subscriber's entities with the source. What that mends is in the feed when it returns.
func (e *Engine) auditSource(ctx context.Context, hub wire.Hub, latest bool) (SourceCheck, error) {
	if !slices.ContainsFunc(e.Reads().Entities, func(entity string) bool { return !offers(hub, entity, true) }) {
		return SourceCheck{}, fmt.Errorf("%w: %s gets only events, and the hub has no current state of those to compare with",
			errors.ErrUnsupported, e.Def.Name)
	}
	view := e.recordsView(hub)
	if len(view.Entities) == 0 {
		return SourceCheck{Reason: "the hub offers none of the subscriber's records"}, nil
	}
	audit, err := e.Feed.Audit(ctx, wire.AuditQuery{View: view, Latest: latest})
	// Even where the hub has started no audit, a barrier has it look at the catalog and take in what was committed.
	if err == nil && !latest && !audit.At.IsZero() {
		_, err = e.Feed.Barrier(ctx, view)
	}
	if stalled, ok := errors.AsType[*wire.StalledError](err); ok {
		return SourceCheck{Reason: stalled.Error(), Blocked: true}, nil
	}
	return SourceCheck{At: audit.At, Mended: audit.Mended, Reason: audit.Reason}, err
}
