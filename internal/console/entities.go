package console

import (
	"net/http"
	"slices"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

type entityRow struct {
	Def source.Entity
	store.EntityState
	Badges  badges
	Reasons []status.Reason // its own
}

type entitiesPage struct {
	Snapshot *snapshot
	Rows     []entityRow
	Relay    bool // the hub is a relay, so its entities are defined by the hub that it follows
}

func (req *request) entities() error {
	states, err := req.current.Store.Entities().States(req.ctx)
	if err != nil {
		return err
	}
	byName := map[string]store.EntityState{}
	for _, state := range states {
		byName[state.Name] = state
	}
	p := entitiesPage{Snapshot: req.monitor.snapshot(req.ctx), Relay: req.current.Revision.Hub.Follow != nil}
	for _, e := range req.current.Revision.Entities {
		row := entityRow{Def: e, EntityState: byName[e.Name], Badges: badges{unknown}}
		if current := p.Snapshot.Status.Hub; current != nil {
			activity := current.Entity(row.EntityState)
			row.Badges = badges{conditionOf(activity)}
			row.Reasons = slices.DeleteFunc(activity.Reasons, func(r status.Reason) bool { return r.Entity == "" })
		}
		if row.Problems > 0 {
			row.Badges = row.Badges.with(hasParked)
		}
		p.Rows = append(p.Rows, row)
	}
	return render(req, http.StatusOK, "entities", p)
}

func (req *request) pauseEntity() error {
	e, err := req.entity(req.r.PathValue("name"))
	if err != nil {
		return err
	}
	return req.pause(admin.PauseTarget{Entity: e.Name}, "entity", req.link("/entities"))
}

// entity returns one of the hub's entities, or an error that wraps wire.ErrNotFound.
func (req *request) entity(name string) (*hub.Entity, error) {
	_, catalog, err := req.current.Hub.Current(req.ctx)
	if err != nil {
		return nil, err
	}
	return catalog.Entity(name)
}
