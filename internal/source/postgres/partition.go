package postgres

import (
	"context"

	"github.com/tidings/tidings/internal/db/pgdb"
)

// tree sums up the partitions of a captured table. Truncating, detaching or dropping one fires no
// trigger on the table, but alters the digest. Making a new one does not.
type tree struct {
	Entity string `json:"entity"`
	Root   uint32 `json:"root"`
	Newest uint32 `json:"newest"`
	Digest string `json:"digest"`
}

// trees finds the partitioned tables by their TRUNCATE triggers, whose argument is the entity.
func trees(ctx context.Context, q pgdb.Querier) ([]tree, error) {
	return list[tree](ctx, q, `
		SELECT convert_from(rtrim(tgargs, '\x00'::bytea), getdatabaseencoding()), tgrelid, p.newest, p.digest
		FROM pg_partitioned_table JOIN pg_trigger ON tgrelid = partrelid, tidings.partitions(tgrelid, NULL) p
		WHERE tgnargs = 1 AND tgname LIKE 'tidings%truncate'`)
}

// grafted finds a partition that is newer than up_to, holds rows, and did not start out under root.
// Attaching a table rewrites the catalog rows of all its columns, while one that was made as a partition
// keeps some from the command that made its system columns. The size of a locked table cannot be had.
const grafted = `
	WITH RECURSIVE tree(member, attached) AS (
		SELECT root, false
		UNION ALL
		SELECT inhrelid, attached OR inhrelid > up_to AND NOT EXISTS (
			SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
			WHERE attrelid = inhrelid AND own.attnum > 0 AND NOT own.attisdropped AND system.attname = 'ctid'
				AND own.xmin = system.xmin AND own.cmin = system.cmin)
		FROM tree JOIN pg_inherits ON inhparent = member)
	SELECT FROM tree WHERE CASE WHEN NOT attached THEN false
		WHEN member IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock') THEN true
		ELSE pg_relation_size(member) > 0 END`

// felled returns the entities whose tables have lost or gained the rows of a partition since the trees were noted.
func felled(ctx context.Context, q pgdb.Querier, noted []tree) ([]string, error) {
	if len(noted) == 0 {
		return nil, nil
	}
	roots, newest := make([]uint32, len(noted)), make([]uint32, len(noted))
	for i, t := range noted {
		roots[i], newest[i] = t.Root, t.Newest
	}
	now, err := list[struct {
		Digest  string
		Grafted bool
	}](ctx, q, `SELECT (tidings.partitions(root, up_to)).digest, EXISTS (`+grafted+`)
		FROM unnest($1::oid[], $2::oid[]) WITH ORDINALITY t(root, up_to, place) ORDER BY place`, roots, newest)
	var entities []string
	for i, t := range now {
		if t.Grafted || t.Digest != noted[i].Digest {
			entities = append(entities, noted[i].Entity)
		}
	}
	return entities, err
}
