package store

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

// Entities are the hub's entities: their shapes, their state and their pending work.
type Entities struct{ handle }

// Entities returns the handle for the site's entities.
func (s Site) Entities() Entities { return Entities{handle: s.handle()} }

// IDs returns the number under which each entity's records are kept.
func (h Entities) IDs(ctx context.Context) (map[string]int32, error) {
	rows, err := queryAll[struct {
		Name string
		ID   int32
	}](ctx, h.pool, `SELECT name, id FROM tidings_store.entity WHERE hub = `+siteHub, h.site)
	ids := make(map[string]int32, len(rows))
	for _, row := range rows {
		ids[row.Name] = row.ID
	}
	return ids, h.wrap(err)
}

// EntityState tells what work is pending for an entity, and what stops it.
type EntityState struct {
	Name       string `json:"name"`
	Broken     string `json:"broken,omitzero"`
	Uncaptured bool   `json:"-"` // Broken is a fault of capture: changes are missed, and not only deferred
	Following  bool   `json:"-"` // its tables have changed, and the running hub has yet to follow; Broken is empty meanwhile
	Obstructed bool   `json:"-"` // Broken says why the hub cannot follow its tables
	Paused     bool   `json:"paused"`
	HasPending bool   `json:"-"`
	Since      int64  `json:"-"`        // the batch that deferred the oldest pending work
	Deferred   int64  `json:"deferred"` // the number of deferred changes
	Loading    bool   `json:"loading"`  // a first load or a resync is under way
	Loaded     int64  `json:"loaded"`
	Total      int64  `json:"total"`    // an estimate
	Problems   int64  `json:"problems"` // records that cannot be published

	AuditedAt       *time.Time `json:"audited_at,omitzero"` // its records were proven equal to the source as of then
	AuditFinishedAt *time.Time `json:"audit_finished_at,omitzero"`
	Auditing        bool       `json:"auditing"` // an audit is due or under way
	Mended          int64      `json:"mended"`   // the records that its last audit found different with no change noted
	MendedTotal     int64      `json:"mended_total"`
}

// ProvenAt returns AuditedAt, and the zero time if there is none.
func (e EntityState) ProvenAt() time.Time { return timeOrZero(e.AuditedAt).UTC() }

// States returns the state of each entity.
func (h Entities) States(ctx context.Context) ([]EntityState, error) {
	states, err := queryAll[EntityState](ctx, h.pool, `
		SELECT e.name, CASE WHEN f.following THEN '' ELSE coalesce(f.obstacle, f.fault, e.broken) END,
			NOT f.following AND f.fault IS NOT NULL, f.following, NOT f.following AND f.obstacle IS NOT NULL, e.paused,
			count(p.id) > 0, coalesce(min(p.since), 0), coalesce(sum(p.size) FILTER (WHERE NOT p.resync), 0),
			coalesce(bool_or(p.resync), false), coalesce(max(p.size) FILTER (WHERE p.resync), 0), coalesce(max(p.total), 0),
			(SELECT count(*) FROM tidings_store.problem WHERE entity = e.id),
			nullif(a.audited_at, '-infinity'), a.finished_at, coalesce(greatest(a.scheduled_at, a.asked_at) > a.audited_at, false),
			coalesce(a.mended, 0), coalesce(a.mended_total, 0)
		FROM tidings_store.entity e LEFT JOIN tidings_store.pending p ON p.entity = e.id
			LEFT JOIN tidings_store.entity_audit a ON a.entity = e.id
			LEFT JOIN tidings_store.stamp s ON s.entity = e.id,
			LATERAL (SELECT e.evolves AND coalesce(s.followed <> s.digest, false) AS following,
				nullif(s.fault, '') AS fault, CASE WHEN e.evolves THEN nullif(s.obstacle, '') END AS obstacle) f
		WHERE e.hub = `+siteHub+` GROUP BY e.id, a.entity, f.following, f.fault, f.obstacle ORDER BY e.id`, h.site)
	return states, h.wrap(err)
}

// Schema returns a shape that one of the hub's entities has or had.
func (h Entities) Schema(ctx context.Context, id string) (wire.Schema, error) {
	row, err := queryOne[struct{ Body []byte }](ctx, h.pool,
		`SELECT body FROM tidings_store.shape WHERE hub = `+siteHub+` AND id = $2`, h.site, id)
	if err != nil {
		return wire.Schema{}, h.wrap(err)
	}
	var shape wire.Schema
	err = json.Unmarshal(row.Body, &shape)
	return shape, h.wrap(err)
}

// SetPaused pauses or resumes an entity. While it is paused its changes are deferred, and none is lost.
func (h Entities) SetPaused(ctx context.Context, entity int32, paused bool) error {
	_, err := h.pool.Exec(ctx, `UPDATE tidings_store.entity SET paused = $2 WHERE id = $1`, entity, paused)
	return h.wrap(err)
}

// Schemas returns every shape that the hub's entities have or had.
func (h Entities) Schemas(ctx context.Context) ([]wire.Schema, error) {
	rows, err := queryAll[struct{ Body []byte }](ctx, h.pool, `SELECT body FROM tidings_store.shape WHERE hub = `+siteHub, h.site)
	if err != nil {
		return nil, h.wrap(err)
	}
	shapes := make([]wire.Schema, len(rows))
	for i, row := range rows {
		if err := json.Unmarshal(row.Body, &shapes[i]); err != nil {
			return nil, h.wrap(err)
		}
	}
	return shapes, nil
}
