package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// readForeignKeys reads the keys of a table and of its partitions. Rules may write a parent through any level of its
// partitioning, so a key is listed for each: the server has a copy for the levels below, and the query adds those above.
func readForeignKeys(ctx context.Context, q pgdb.Querier, table *sqltarget.Table) error {
	rows, _ := q.Query(ctx, `
		WITH keys AS (
			SELECT c.conrelid, c.conkey, c.confrelid, c.confkey,
				c.conrelid <> $1::text::regclass OR c.confrelid <> coalesce(original.confrelid, c.confrelid) AS partial
			FROM (SELECT $1::text::regclass UNION SELECT relid FROM pg_partition_tree($1::text::regclass)) tree(id)
			JOIN pg_constraint c ON c.conrelid = tree.id AND c.contype = 'f'
			LEFT JOIN pg_constraint original ON original.oid = c.conparentid)
		SELECT parent::text, `+columnNames("conrelid", "conkey")+`, `+columnNames("confrelid", "confkey")+`,
			bool_and(partial OR parent <> confrelid)
		FROM keys, LATERAL (SELECT confrelid::regclass UNION SELECT relid FROM pg_partition_ancestors(confrelid)) levels(parent)
		GROUP BY 1, 2, 3 ORDER BY 1, 2, 3`, table.Name)
	var err error
	table.ForeignKeys, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (target.ForeignKey, error) {
		var key target.ForeignKey
		err := row.Scan(&key.Parent, &key.From, &key.To, &key.Partial)
		return key, err
	})
	return err
}
