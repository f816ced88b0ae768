package postgres

import (
	"context"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// A table that is published before it joins a parent brings its rows along unnoticed: Maintain has nothing to add to the
// publication, and whatever the reader met while the table was outside belonged to no entity. So stamps list such joins.

// reattachedQuery lists the rows of pg_inherits that are newer than the publishing of a table below them.
// Transaction ids wrap around, so they are compared as the server does, within half their range.
const reattachedQuery = `
	WITH RECURSIVE link(parent, child, published, attached) AS (
		SELECT prrelid, 0::oid, xmin::text::int8, NULL::int8 FROM pg_publication_rel WHERE prpubid = ` + ownPublication + `
		UNION SELECT inhparent, inhrelid, published, i.xmin::text::int8 FROM link JOIN pg_inherits i ON inhrelid = parent
	)
	SELECT parent, string_agg(DISTINCT child || ' ' || attached, ', ' ORDER BY child || ' ' || attached)
	FROM link WHERE (attached - published) & 2147483648 = 0 GROUP BY parent`

// reattachments describes, by the oid of a parent, the published tables that have joined it.
type reattachments map[uint32]string

func readReattachments(ctx context.Context, q pgdb.Querier) (reattachments, error) {
	rows, err := queryAll[struct {
		Parent uint32
		Links  string
	}](ctx, q, reattachedQuery)
	found := reattachments{}
	for _, row := range rows {
		found[row.Parent] = row.Links
	}
	return found, err
}

// fact returns one fact for all of an entity's tables, so that it disappears when another table joins them.
func (r reattachments) fact(e source.Entity, trees map[string][]stampedTable) string {
	var links []string
	for _, name := range capturedTables(e) {
		for _, t := range trees[name] {
			if r[t.OID] != "" {
				links = append(links, r[t.OID])
			}
		}
	}
	return "reattached " + digest(links...)
}
