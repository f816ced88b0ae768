package store

import "context"

// EntityOfLarge returns the name of the entity that a reference belongs to.
func (s Records) EntityOfLarge(ctx context.Context, ref string) (string, error) {
	row, err := one[struct{ Name string }](ctx, s.pool, `
		SELECT e.name FROM tidings_store.large l JOIN tidings_store.entity e ON e.id = l.entity WHERE e.hub = `+siteHub+` AND l.ref = $2`, s.Name, ref)
	return row.Name, s.failed(err)
}
