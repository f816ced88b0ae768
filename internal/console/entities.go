package console

import (
	"net/http"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

type entityRow struct {
	Def source.Entity
	store.EntityState
	Condition condition
}

type entitiesPage struct {
	Rows  []entityRow
	Relay bool // whose entities are those of the hub that it follows
}

func (v *visit) entities() error {
	states, err := v.now.Store.Entities().States(v.ctx)
	if err != nil {
		return err
	}
	byName := map[string]store.EntityState{}
	for _, state := range states {
		byName[state.Name] = state
	}
	p, current := entitiesPage{Relay: v.now.Revision.Hub.Follow != nil}, v.monitor.reading(v.ctx).Status.Hub
	for _, e := range v.now.Revision.Entities {
		row := entityRow{Def: e, EntityState: byName[e.Name], Condition: upToDate}
		switch {
		case row.Paused:
			row.Condition = paused
		case row.Broken != "":
			row.Condition = stalled
		case row.Loading:
			row.Condition = loading
		case row.Problems > 0:
			row.Condition = refusing
		case current != nil && current.State != status.Loading: // an entity moves only as its hub does
			row.Condition = conditionOf(current.Activity, 0)
		}
		p.Rows = append(p.Rows, row)
	}
	return render(v, http.StatusOK, "entities", p)
}

func (v *visit) pauseEntity() error {
	e, err := v.entity(v.r.PathValue("name"))
	if err != nil {
		return err
	}
	return v.pause(admin.PauseTarget{Entity: e.Name}, "entity", "/entities")
}

// entity returns one of the hub's entities, or an error that wraps wire.ErrNotFound.
func (v *visit) entity(name string) (*hub.Entity, error) {
	_, catalog, err := v.now.Hub.Current(v.ctx)
	if err != nil {
		return nil, err
	}
	return catalog.Entity(name)
}
