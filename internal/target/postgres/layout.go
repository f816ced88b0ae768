package postgres

import (
	"context"
	"net/url"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Layout implements target.Alterer.
func (t *Target) Layout(ctx context.Context, table string) (target.Layout, error) {
	described, err := t.Describe(ctx, table)
	if err != nil {
		return target.Layout{}, err
	}
	layout, err := t.layout(ctx, t.pool, table)
	layout.SchemaName = described.SchemaName
	layout.ForeignKeys = described.ForeignKeys
	return layout, t.wrapErr(err)
}

// madeUnmarked recognises a table that Install made before there were marks. It has the bare form that Install gives, and belongs
// to this role. And either its creating transaction granted it to its own owner, or that transaction came right after the ledger's.
const madeUnmarked = `c.relkind = 'r' AND c.relacl IS NOT NULL AND pg_get_userbyid(c.relowner) = current_user
	AND NOT EXISTS (SELECT FROM pg_description WHERE objoid = c.oid AND classoid = 'pg_class'::regclass)
	AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('c', 'f', 'u', 'x'))
	AND EXISTS (SELECT FROM pg_constraint k, pg_type own WHERE conrelid = c.oid AND contype = 'p' AND own.oid = c.reltype
		AND k.xmin = own.xmin
		AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
			AND (atthasdef OR attidentity <> '' OR attnotnull AND attnum <> ALL (conkey)))
		AND (c.xmin = own.xmin AND c.relacl = acldefault('r', c.relowner)
			OR EXISTS (SELECT FROM pg_type ledger JOIN pg_namespace n ON n.oid = ledger.typnamespace
				WHERE nspname = 'tidings_target' AND ledger.typname = 'format' AND age(ledger.xmin) - age(own.xmin) BETWEEN 1 AND 8)))`

func (t *Target) layout(ctx context.Context, q pgdb.Querier, table string) (target.Layout, error) {
	found, err := t.describeAll(ctx, q, []string{table})
	if err != nil {
		return target.Layout{}, err
	}
	layout := found[0].Layout()
	rows, _ := q.Query(ctx, `SELECT CASE WHEN strpos(obj_description(c.oid, 'pg_class'), $2) > 0 THEN true ELSE `+madeUnmarked+` END
		FROM pg_class c WHERE c.oid = $1::text::regclass`, layout.Name, sqltarget.MadeMark)
	layout.Made, err = pgx.CollectOneRow(rows, pgx.RowTo[bool])
	if !layout.Made {
		layout.Handover = commentOnTable(layout.Name, sqltarget.MadeMark)
	}
	return layout, err
}

func commentOnTable(table, comment string) string {
	return "COMMENT ON TABLE " + table + " IS " + pgdb.Literal(comment)
}

func commentOnColumn(table, quotedColumn, comment string) string {
	return "COMMENT ON COLUMN " + table + "." + quotedColumn + " IS " + pgdb.Literal(comment)
}

// movedMark follows the mark of a table that an alteration has rewritten. It has the storage that the rows are in
// now, and the one that the table's stamp goes on showing.
var movedMark = regexp.MustCompile(` \(storage (\S+) continues (\S+)\)`)

// shownStorage returns what a stamp shows for a place of a table with this comment.
func shownStorage(place, comment string) string {
	m := movedMark.FindStringSubmatch(comment)
	if m == nil || m[1] != url.QueryEscape(place) {
		return place
	}
	original, _ := url.QueryUnescape(m[2])
	return original
}

// markedComment returns a table's comment with its marks, and with what its owner wrote there.
func markedComment(comment, place, shown string) string {
	comment = movedMark.ReplaceAllString(comment, "")
	if !strings.Contains(comment, sqltarget.MadeMark) {
		comment = strings.TrimSpace(comment + " " + sqltarget.MadeMark)
	}
	if place == shown {
		return comment
	}
	return comment + " (storage " + url.QueryEscape(place) + " continues " + url.QueryEscape(shown) + ")"
}
