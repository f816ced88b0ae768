package admin

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/source"
)

const upstreamPause = 2 * time.Second // between a relay's looks at the hub above

// followUpstream gives a relay the entities and shapes of the hub above.
func (rv *Reviser) followUpstream(ctx context.Context, r *round) error {
	relay, isRelay := r.site.Source.(source.Copy)
	if !isRelay || time.Since(rv.askedUpstream) < upstreamPause {
		return nil
	}
	offered, err := relay.Offered(ctx)
	if err != nil {
		return err
	}
	rv.askedUpstream = time.Now()
	applied := r.site.Revision
	gone := index(applied.Entities, func(e source.Entity) string { return e.Name })
	for _, e := range source.Relayed(applied.Entities, offered, applied.Hub.Grants) {
		if !e.RelaysAs(gone[e.Name]) {
			r.put(e)
		}
		delete(gone, e.Name)
	}
	for name := range gone {
		r.remove(name)
	}
	return nil
}
