package store

import (
	"context"

	"github.com/tidings/tidings/internal/db/pgdb"
)

const (
	undefinedSchema = "3F000"
	undefinedTable  = "42P01"
)

// SiteState is a site's DesiredState, with what tells it from an earlier site of its name.
type SiteState struct {
	Name, UID string
	DesiredState
}

// States returns the state of the installation's sites and of some others, by name. One query serves them all, since
// a running process asks often. A database that has no store has no sites.
func (in Installation) States(ctx context.Context, others []string) (map[string]SiteState, error) {
	rows, err := queryAll[SiteState](ctx, in.pool,
		`SELECT name, uid, revision, paused FROM tidings_store.site WHERE installation = $1 OR name = ANY ($2)`, in.Name, others)
	if code := pgdb.Code(err); err != nil && code != undefinedSchema && code != undefinedTable {
		return nil, in.wrap(err)
	}
	states := make(map[string]SiteState, len(rows))
	for _, row := range rows {
		states[row.Name] = row
	}
	return states, nil
}
