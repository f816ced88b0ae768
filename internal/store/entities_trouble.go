package store

import (
	"context"
	"strings"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// scopeSeparator joins the scopes of a problem's rows. No scope contains it.
const scopeSeparator = "#"

// JoinScopes returns the scopes of a record's rows in the form of ProblemUpdate.Scopes.
func JoinScopes(scopes []wire.Scope) string {
	return strings.Join(column(scopes, func(s wire.Scope) string { return string(s) }), scopeSeparator)
}

// ProblemCount is the number of an entity's records that cannot be published, and whose rows lie in the same scopes.
type ProblemCount struct {
	Entity  string
	Scopes  string
	Records int64
}

// Concerns reports whether the records belong to a scope. Those above it do: they are shared, or their scope is unknown.
func (c ProblemCount) Concerns(scope wire.Scope) bool {
	for text := range strings.SplitSeq(c.Scopes, scopeSeparator) {
		if scope.Contains(wire.Scope(text)) || wire.Scope(text).Contains(scope) {
			return true
		}
	}
	return false
}

// ProblemCounts counts the records that cannot be published.
func (h Records) ProblemCounts(ctx context.Context) ([]ProblemCount, error) {
	counts, err := queryAll[ProblemCount](ctx, h.pool, `
		SELECT e.name, p.scopes, count(*) FROM tidings_store.problem p JOIN tidings_store.entity e ON e.id = p.entity
		WHERE e.hub = `+siteHub+` GROUP BY 1, 2`, h.site)
	return counts, h.wrap(err)
}

// DeferredSince returns, for each entity that has deferred changes, when the oldest was taken from the source.
// Once that batch is pruned, it returns the time of the oldest batch in the log.
func (h Entities) DeferredSince(ctx context.Context) (map[string]time.Time, error) {
	rows, err := queryAll[struct {
		Name  string
		Since time.Time
	}](ctx, h.pool, `
		SELECT name, coalesce(
			(SELECT scanned_at FROM tidings_store.batch b WHERE b.hub = d.hub AND number >= d.since ORDER BY number LIMIT 1), now())
		FROM (
			SELECT e.hub, e.name, min(p.since) AS since FROM tidings_store.pending p JOIN tidings_store.entity e ON e.id = p.entity
			WHERE e.hub = `+siteHub+` AND NOT p.resync GROUP BY e.id
		) d`, h.site)
	since := make(map[string]time.Time, len(rows))
	for _, row := range rows {
		since[row.Name] = row.Since.UTC()
	}
	return since, h.wrap(err)
}
