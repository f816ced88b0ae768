package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

var _ source.Stamper = (*Source)(nil)

const workTable = "tidings.change"

// memberQuery is a recursive WITH query for the tables that $1 names, and all that inherit from them.
const memberQuery = `member(root, oid, inherits) AS (
		SELECT name, CASE cardinality(parts) WHEN 1 THEN to_regclass(name)::oid ELSE (
			SELECT c.oid FROM pg_class c WHERE relname = parts[cardinality(parts)]::name
				AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = parts[cardinality(parts) - 1]::name)) END, false
		FROM unnest($1::text[]) name, parse_ident(name) parts
		UNION SELECT root, inhrelid, true FROM member JOIN pg_inherits ON inhparent = oid
	)`

// stampQuery describes the named tables and all that inherit from them. It calls no function that opens a table, so it locks none.
// Varchar and text count as one type, since they keep each other's values.
// A rewrite gives a table another relfilenode. Any change to a trigger or a function, even one that is undone, gives its row
// another xmin, which VACUUM leaves alone. to_regclass would fail the query for a schema that the role may not use.
var stampQuery = `
	WITH RECURSIVE ` + memberQuery + `, enum(type, labels) AS (
		SELECT enumtypid, array_agg(concat('label ', oid, ' ', enumlabel)) FROM pg_enum GROUP BY 1
		UNION SELECT outer_type.oid, labels FROM enum, LATERAL (
			SELECT objid FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND refobjid = type AND classid = 'pg_type'::regclass
			UNION ALL SELECT reltype FROM pg_depend JOIN pg_class ON pg_class.oid = objid
			WHERE refclassid = 'pg_type'::regclass AND refobjid = type AND classid = 'pg_class'::regclass AND relkind = 'c'
		) outer_type(oid)
	), labelled AS (
		SELECT attrelid, array_agg(DISTINCT label) AS labels
		FROM enum JOIN pg_attribute ON atttypid = type AND NOT attisdropped, unnest(enum.labels) label GROUP BY 1
	)
	SELECT root, c.oid, format('%s.%I', relnamespace::regnamespace, relname), concat('table ', c.oid, ' ', ` + pgdb.StorageOf("c") + `),
		inherits, inherits AND relispartition,
		relkind = 'p' OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
			OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
		EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = c.oid),
		CASE WHEN NOT (inherits AND relispartition) THEN ARRAY(
			SELECT concat_ws(' ', c.oid, attnum, attname, nullif(nullif(atttypid, 'varchar'::regtype), 'text'::regtype),
				CASE WHEN attgenerated <> '' THEN (SELECT oid FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum) END)
			FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) || labelled.labels END,
		CASE WHEN NOT inherits THEN ARRAY(
			SELECT concat_ws(' ', c.oid, attnum, atttypmod, attnotnull) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
			UNION ALL SELECT concat_ws(' ', c.oid, 'key', indkey) FROM pg_index WHERE indrelid = c.oid AND indisprimary) END,
		t.names, t.versions, t.states
	FROM member JOIN pg_class c USING (oid) LEFT JOIN labelled ON attrelid = c.oid, LATERAL (
		SELECT array_agg(tgname::text), array_agg(concat_ws(' ', 'trigger', t.oid, t.xmin, p.xmin)),
			array_agg(CASE WHEN p.oid = ANY ($2::oid[]) THEN 'replaced' ELSE tgenabled::text END)
		FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = c.oid AND starts_with(tgname::text, 'tidings_')
	) t(names, versions, states)
	WHERE NOT inherits OR relkind IN ('r', 'p') AND relpersistence <> 't'
	ORDER BY inherits, 3`

// replacedQuery finds the capture functions that someone has overwritten.
const replacedQuery = `
	SELECT ARRAY(SELECT oid FROM pg_proc WHERE pronamespace = to_regnamespace('tidings') AND starts_with(proname::text, 'capture_')
		AND NOT (prosecdef AND starts_with(prosrc, E'\n-- Made by tidings apply') AND strpos(prosrc, 'INSERT INTO tidings.change') > 0))`

// stampedTable is a row of stampQuery.
type stampedTable struct {
	Root        string // the name that was asked for
	OID         uint32
	Name        string
	Storage     string
	Inherits    bool // from the root
	Partition   bool // of the root
	InHierarchy bool
	Subscribed  bool
	Columns     []string
	Details     []string

	// These have an element for each trigger. A state is pg_trigger's tgenabled, or "replaced".
	Triggers, Versions, States []string
}

// Stamps implements source.Stamper.
func (s *Source) Stamps(ctx context.Context, entities []source.Entity) (map[string]source.Stamp, error) {
	entities = slices.DeleteFunc(slices.Clone(entities), func(e source.Entity) bool { return e.Events })
	trees := map[string][]stampedTable{workTable: nil}
	for _, e := range entities {
		for _, name := range e.Tables() {
			trees[name] = nil
		}
	}
	err := s.transact(ctx, beginRead, func(tx pgx.Tx) error {
		var replaced []uint32
		if err := tx.QueryRow(ctx, replacedQuery).Scan(&replaced); err != nil {
			return err
		}
		tables, err := queryAll[stampedTable](ctx, tx, stampQuery, slices.Collect(maps.Keys(trees)), replaced)
		for _, t := range tables {
			trees[t.Root] = append(trees[t.Root], t)
		}
		return err
	})
	if err != nil {
		return nil, s.wrapError(err)
	}
	var log logCatalog
	var reattached reattachments
	if s.readsLog() {
		log, err = s.logCatalog(ctx, entities)
		if err != nil {
			return nil, s.wrapError(err)
		}
		reattached, err = readReattachments(ctx, s.pool)
		if err != nil {
			return nil, s.wrapError(err)
		}
	}
	stamps := make(map[string]source.Stamp, len(entities))
	for _, e := range entities {
		stamp := stampEntity(e, trees, !s.readsLog())
		if s.readsLog() && stamp.Fault == "" {
			log.stampLog(&stamp, e)
			stamp.Tables = append(stamp.Tables, reattached.fact(e, trees))
		}
		stamps[e.Name] = stamp
	}
	return stamps, nil
}

// stampEntity takes each table with its descendants, by the table's name in the config.
func stampEntity(e source.Entity, trees map[string][]stampedTable, byTriggers bool) source.Stamp {
	if len(trees[workTable]) == 0 {
		return source.Stamp{Fault: "capture is not installed in the source; run tidings apply"}
	}
	stamp := source.Stamp{Tables: []string{trees[workTable][0].Storage}}
	for _, name := range e.Tables() {
		if len(trees[name]) == 0 {
			return source.Stamp{Fault: fmt.Sprintf("table %s does not exist; restore it, or correct the config and apply it", name)}
		}
	}
	if !e.Computed {
		stampCapture(&stamp, e.Name, "", trees[e.Table], byTriggers)
	}
	for _, w := range e.Watch {
		stampCapture(&stamp, e.Name, w.Table, trees[w.Table], byTriggers)
	}
	return stamp
}

// stampCapture adds the facts of one table and its descendants. watched is as in tableCapture.
func stampCapture(stamp *source.Stamp, entity, watched string, tree []stampedTable, byTriggers bool) {
	// A table that starts to inherit brings its rows along, so these make one fact. Scan notices a partition that does.
	var inheritors []string
	for _, t := range tree {
		stamp.Tables = append(stamp.Tables, t.Storage)
		stamp.Columns = append(stamp.Columns, t.Columns...)
		stamp.Details = append(stamp.Details, t.Details...)
		if t.Inherits && !t.Partition {
			inheritors = append(inheritors, t.Storage)
		}
		if !byTriggers {
			continue
		}
		for _, name := range neededTriggers(entity, watched, tree[0], t) {
			i := slices.Index(t.Triggers, name)
			trigger := fmt.Sprintf("%s on %d", name, t.OID)
			if i < 0 {
				stamp.Missing = append(stamp.Missing, trigger)
				fault := fmt.Sprintf("table %s lacks trigger %s, so its changes are missed; run tidings apply", t.Name, name)
				stamp.Fault = cmp.Or(stamp.Fault, fault)
				continue
			}
			stamp.Tables = append(stamp.Tables, t.Versions[i])
			stamp.Triggers = append(stamp.Triggers, trigger)
			fault := t.triggerFault(i)
			stamp.Fault = cmp.Or(stamp.Fault, fault)
			stamp.Disabled = stamp.Disabled || fault != "" && t.States[i] != "O" // an ordinary one fails only under a subscription
		}
	}
	stamp.Tables = append(stamp.Tables, "inheritors "+digest(append(inheritors, watched)...))
}

// neededTriggers names the triggers without which changes to t, a member of root's tree, are missed.
func neededTriggers(entity, watched string, root, t stampedTable) []string {
	if t.Partition {
		return []string{"tidings_" + objectName(entity, root.Name, watched, "row.sql") + "_row"}
	}
	byRow := "tidings_" + objectName(entity, t.Name, watched, "row.sql")
	if t.InHierarchy || t.Subscribed || slices.Contains(t.Triggers, byRow+"_row") {
		return []string{byRow + "_row", byRow + "_truncate"}
	}
	prefix := "tidings_" + objectName(entity, t.Name, watched, "statement.sql")
	return []string{prefix + "_insert", prefix + "_update", prefix + "_delete", prefix + "_truncate"}
}

// triggerFault says why the table's i-th trigger records nothing, or returns "".
func (t stampedTable) triggerFault(i int) string {
	state := t.States[i]
	switch {
	case state == "replaced":
		return fmt.Sprintf("the function of trigger %s on table %s was replaced; run tidings apply", t.Triggers[i], t.Name)
	case state == "A", state == "O" && !t.Subscribed:
		return ""
	}
	return fmt.Sprintf("trigger %s on table %s is disabled, so changes are missed; run tidings apply", t.Triggers[i], t.Name)
}
