package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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

// compareDuringAudit is a Verify that writes nothing. An audit seldom changes the hub's records, so the target is compared
// meanwhile. If it does change them, the comparison starts again.
func (e *Engine) compareDuringAudit(ctx context.Context, hub wire.Hub, how VerifyOptions) (Findings, error) {
	comparing, stop := context.WithCancel(ctx)
	defer stop()
	var audit errgroup.Group
	var source SourceCheck
	audit.Go(func() (err error) {
		source, err = e.auditSource(ctx, hub, how.Scheduled)
		if err != nil || source.Mended > 0 {
			stop()
		}
		return err
	})
	v, err := e.compareTarget(comparing, how, audit.Wait)
	if err := audit.Wait(); err != nil {
		return Findings{}, err
	}
	if source.Mended > 0 || errors.Is(err, wire.ErrGone) {
		v, err = e.compareTarget(ctx, how, nil)
	}
	if err != nil {
		return Findings{}, err
	}
	v.Source = source
	return v.Findings, nil
}

// auditSource has the hub compare the subscriber's entities with the source. What that mends is in the feed when it returns.
func (e *Engine) auditSource(ctx context.Context, hub wire.Hub, latest bool) (SourceCheck, error) {
	view := e.Reads()
	offered := func(entity string, events bool) bool {
		return slices.ContainsFunc(hub.Schemas, func(s wire.Schema) bool { return s.Entity == entity && s.Events == events })
	}
	if !slices.ContainsFunc(view.Entities, func(entity string) bool { return !offered(entity, true) }) {
		return SourceCheck{}, fmt.Errorf("%w: %s gets only events, and the hub has no current state of those to compare with",
			errors.ErrUnsupported, e.Def.Name)
	}
	view.Entities = slices.DeleteFunc(view.Entities, func(entity string) bool { return !offered(entity, false) })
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
