package postgres

import (
	"context"

	"github.com/tidings/tidings/internal/db/pgdb"
)

// partitionTree summarizes the partitions of a captured table. Truncating, detaching or dropping a partition fires no trigger on
// the table, but changes the digest. Creating a partition does not change it.
type partitionTree struct {
	Entity string `json:"entity"`
	Root   uint32 `json:"root"`   // the oid of the partitioned table
	Newest uint32 `json:"newest"` // the highest oid that the digest covers
	Digest string `json:"digest"`
}

// partitionTrees finds the partitioned tables by their TRUNCATE triggers, whose argument is the entity.
func partitionTrees(ctx context.Context, q pgdb.Querier) ([]partitionTree, error) {
	return queryAll[partitionTree](ctx, q, `
		SELECT convert_from(rtrim(tgargs, decode('00', 'hex')), getdatabaseencoding()), tgrelid, p.newest, p.digest
		FROM pg_partitioned_table JOIN pg_trigger ON tgrelid = partrelid, tidings.partitions(tgrelid, NULL) p
		WHERE tgnargs = 1 AND tgname LIKE 'tidings%truncate'`)
}

// attachedPartition is a query for a partition that is newer than up_to, has rows, and was attached to root instead of created in it.
// Attaching a table rewrites the catalog rows of all its columns, while a table created as a partition keeps some from the
// command that made its system columns. A locked table is assumed to have rows, since reading its size would block.
const attachedPartition = `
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

// changedPartitions returns the entities whose tables have lost or gained the rows of a partition since the earlier summaries.
func changedPartitions(ctx context.Context, q pgdb.Querier, earlier []partitionTree) ([]string, error) {
	if len(earlier) == 0 {
		return nil, nil
	}
	roots := make([]uint32, len(earlier))
	newest := make([]uint32, len(earlier))
	for i, t := range earlier {
		roots[i] = t.Root
		newest[i] = t.Newest
	}
	now, err := queryAll[struct {
		Digest   string
		Attached bool
	}](ctx, q, `SELECT (tidings.partitions(root, up_to)).digest, EXISTS (`+attachedPartition+`)
		FROM unnest($1::oid[], $2::oid[]) WITH ORDINALITY t(root, up_to, place) ORDER BY place`, roots, newest)
	var entities []string
	for i, t := range now {
		if t.Attached || t.Digest != earlier[i].Digest {
			entities = append(entities, earlier[i].Entity)
		}
	}
	return entities, err
}
