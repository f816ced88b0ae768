package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
)

// stampQuery follows pg_inherits itself, because pg_partition_tree would wait for a locked partition.
var stampQuery = `
	WITH RECURSIVE part(name, id) AS (
		SELECT name, id::oid FROM unnest($1::text[]) name, to_regclass(name) id WHERE id IS NOT NULL
		UNION ALL
		SELECT name, inhrelid FROM part JOIN pg_inherits ON inhparent = id)
	SELECT name, array_agg(id || '/' || ` + pgdb.StorageOf("c") + ` ORDER BY id),
		md5(string_agg(concat(c.xmin, ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = id AND attnum > 0 ORDER BY attnum)),
			'' ORDER BY id)),
		coalesce(max(d.description), ''), coalesce(max(d.xmin::text), '')
	FROM part, LATERAL (SELECT xmin, relfilenode, relpersistence FROM pg_class WHERE oid = id OFFSET 0) c
		LEFT JOIN LATERAL (SELECT description, xmin FROM pg_description
			WHERE objoid = id AND classoid = 'pg_class'::regclass AND objsubid = 0 OFFSET 0) d ON true
	GROUP BY name`

// Stamps identifies a table's storage by its files and those of its partitions. TRUNCATE gives a table a new file.
func (t *Target) Stamps(ctx context.Context, tables []string) (map[string]target.Stamp, error) {
	valid := slices.DeleteFunc(slices.Clone(tables), func(name string) bool { return !tableName.MatchString(name) })
	stamps := map[string]target.Stamp{}
	var (
		name, comment, commented string
		stamp                    target.Stamp
	)
	rows, _ := t.pool.Query(ctx, stampQuery, valid)
	_, err := pgx.ForEachRow(rows, []any{&name, &stamp.Storage, &stamp.Shape, &comment, &commented}, func() error {
		storage := make([]string, len(stamp.Storage))
		for i, place := range stamp.Storage {
			storage[i] = shownStorage(place, comment)
		}
		stamps[name] = target.Stamp{Storage: storage, Shape: stamp.Shape + commented} // each alteration writes the comment
		return nil
	})
	return stamps, t.wrapErr(err)
}
