package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// FollowWithdrawals saves a revision of a relay without the columns that the upstream hub no longer offers.
// The relay's copy and log still contain their values, and would serve them until someone ran apply.
// The revision also shares exactly the entities that the upstream hub shares.
func FollowWithdrawals(ctx context.Context, s *site.Site, relay source.Copy) error {
	latest, err := s.Current(ctx)
	if err != nil {
		return err
	}
	upstream, err := relay.Entities(ctx)
	if err != nil {
		return err
	}
	offered := index(upstream, func(e source.Entity) string { return e.Name })
	applied := latest.Revision
	next := store.SaveInput{Author: "tidings", Revision: store.Revision{Number: applied.Number + 1, Definitions: applied.Definitions}}
	sharingChanged := false
	for _, e := range applied.Entities {
		if now, known := offered[e.Name]; known && now.Shared != e.Shared {
			e.Shared, e.SharedSince = now.Shared, 0
			sharingChanged = true
		}
		withdrawn := withdrawnColumns(e.Schema, offered[e.Name].Schema)
		if len(withdrawn) > 0 {
			e = e.Holding(withdrawn)
			e.Content = slices.DeleteFunc(slices.Clone(e.Content), func(column string) bool { return slices.Contains(withdrawn, column) })
			next.Resync = append(next.Resync, e)
		}
		next.Entities = append(next.Entities, e)
	}
	if len(next.Resync) == 0 && !sharingChanged {
		return nil
	}
	setSharedSince(next.Revision, applied)
	err = s.Store.Revisions().Save(ctx, next)
	if errors.Is(err, store.ErrConflict) { // the next call looks at that revision
		return nil
	}
	return err
}

// withdrawnColumns returns the published columns that the offered shape lacks, apart from the key's.
// It returns none for an entity that is not offered at all, which stalls instead.
func withdrawnColumns(published, offered wire.Schema) (withdrawn []string) {
	if offered.ID == "" || offered.Events {
		return nil
	}
	for _, c := range published.Columns {
		if offered.Index(c.Name) < 0 && !slices.Contains(published.Key, c.Name) {
			withdrawn = append(withdrawn, c.Name)
		}
	}
	return withdrawn
}
