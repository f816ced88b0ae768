package site

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// engineCache has what grows with the number of subscribers, and each of them would otherwise decode for itself.
type engineCache struct {
	writers  writer.WriterLists
	revision atomic.Pointer[writer.Revision]
}

// home tells a subscriber's engine which site owns it and where its records come from.
func (s *Site) home(def config.Subscriber) writer.SiteInfo {
	return writer.SiteInfo{
		ID: s.Store.UID, Origin: originOf(def, cmp.Or(s.Revision.Hub, s.File.Hub)),
		Latest: s.latestRevision, SubscribersOf: s.subscribersOf,
	}
}

func (s *Site) subscribersOf(ctx context.Context, uid string) ([]config.Subscriber, error) {
	sites, err := s.Store.Sites(ctx)
	i := slices.IndexFunc(sites, func(other store.Site) bool { return other.UID == uid })
	if err != nil || i < 0 {
		return nil, err
	}
	rev, err := sites[i].Revisions().Latest(ctx)
	if err != nil && !errors.Is(err, store.ErrNoKey) {
		return nil, err
	}
	return rev.Subscribers, nil
}

// latestRevision reads the site's id too, which changes when its store is made anew.
func (s *Site) latestRevision(ctx context.Context) (writer.Revision, error) {
	revisions := s.Store.Revisions()
	number, err := revisions.LatestNumber(ctx)
	if errors.Is(err, store.ErrNotApplied) && s.Store.UID == "" { // the store may exist before the site does
		return writer.Revision{}, nil
	}
	if err != nil {
		return writer.Revision{}, err
	}
	stamp, err := revisions.Stamp(ctx, number)
	if err != nil {
		return writer.Revision{}, err
	}
	if known := s.forEngines.revision.Load(); known != nil && known.Site == stamp.UID && known.AppliedAt.Equal(stamp.AppliedAt) {
		return *known, nil
	}
	rev, err := revisions.Get(ctx, int64(number))
	if err != nil {
		return writer.Revision{}, err
	}
	latest := writer.Revision{Site: stamp.UID, AppliedAt: stamp.AppliedAt, Subscribers: rev.Subscribers}
	s.forEngines.revision.Store(&latest)
	return latest, nil
}

// originOf hashes the address that a subscriber's records come from, without the user and the options.
func originOf(def config.Subscriber, hub *config.Hub) string {
	address := string(def.Feed)
	if address == "" && hub != nil {
		address = string(hub.Source)
		if hub.Follow != nil {
			address = string(hub.Follow.Feed)
		}
	}
	if u, err := url.Parse(address); err == nil {
		address = u.Host + u.Query().Get("host") + u.Query().Get("port") + strings.TrimSuffix(u.Path, "/")
	}
	sum := sha256.Sum256([]byte(address))
	return hex.EncodeToString(sum[:8])
}
