package postgres

import (
	"context"

	"github.com/tidings/tidings/internal/pgdb"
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

// felled returns the entities whose tables have lost the rows of a partition since the trees were noted.
func felled(ctx context.Context, q pgdb.Querier, noted []tree) ([]string, error) {
	if len(noted) == 0 {
		return nil, nil
	}
	roots, newest := make([]uint32, len(noted)), make([]uint32, len(noted))
	for i, t := range noted {
		roots[i], newest[i] = t.Root, t.Newest
	}
	now, err := list[struct{ Digest string }](ctx, q, `SELECT (tidings.partitions(root, up_to)).digest
		FROM unnest($1::oid[], $2::oid[]) WITH ORDINALITY t(root, up_to, place) ORDER BY place`, roots, newest)
	var entities []string
	for i, t := range now {
		if t.Digest != noted[i].Digest {
			entities = append(entities, noted[i].Entity)
		}
	}
	return entities, err
}
