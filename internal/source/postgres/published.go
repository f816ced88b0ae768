package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

const (
	publicationName    = "tidings"
	publicationComment = "Change capture by tidings"

	// ownPublication is an SQL expression for the publication's oid. The comment tells it from a user's of the same name.
	ownPublication = `(SELECT oid FROM pg_publication WHERE pubname = '` + publicationName + `'
		AND obj_description(oid, 'pg_publication') = '` + publicationComment + `')`
)

// The values of pg_class.relreplident.
const (
	identityDefault = "d"
	identityFull    = "f"
	identityIndex   = "i"
	identityNothing = "n"
)

// logTable is a table that holds rows, as log capture sees it.
type logTable struct {
	OID      uint32
	Name     string
	Roots    []string // the config's names of the tables that it is, or is part of; none if it is no longer captured
	IsRoot   bool
	Unlogged bool
	Columns  []string
	Stored   []string // the stored generated columns

	Membership uint32 // the oid of its row in pg_publication_rel, or 0
	Filtered   bool   // someone gave it a row filter or a column list there

	Identity   string
	PrimaryKey []string // unless it is deferrable
	IndexKey   []string // under identityIndex
	Shared     bool     // another publication has its updates or deletes
	NotFull    string   // why updates would fail under REPLICA IDENTITY FULL; empty if they would not
}

// logTablesQuery describes the named tables with all their descendants, the published tables, and those of $2. It locks none.
var logTablesQuery = `
	WITH RECURSIVE ` + memberQuery + `, wanted(oid, roots, is_root) AS (
		SELECT oid, array_agg(DISTINCT root), bool_or(NOT inherits) FROM member GROUP BY oid
	), own AS (SELECT * FROM pg_publication_rel WHERE prpubid = ` + ownPublication + `)
	SELECT c.oid, format('%s.%I', relnamespace::regnamespace, relname), roots, coalesce(is_root, false), relpersistence = 'u',
		a.names, a.stored, coalesce(own.oid, 0),
		coalesce(to_jsonb(own) ->> 'prqual', to_jsonb(own) ->> 'prattrs') IS NOT NULL, relreplident::text,
		` + identityColumns("indisprimary") + `, ` + identityColumns("indisreplident") + `, other.shared,
		coalesce('it has the virtual column ' || a.virtual, 'publication ' || other.partial || ' leaves out some of its columns', '')
	FROM pg_class c LEFT JOIN wanted USING (oid) LEFT JOIN own ON prrelid = c.oid, LATERAL (
		SELECT array_agg(attname::text), min(attname::text) FILTER (WHERE attgenerated = 'v'),
			array_agg(attname::text) FILTER (WHERE attgenerated = 's')
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
	) a(names, virtual, stored), LATERAL (
		SELECT count(*) > 0, min(pubname::text) FILTER (WHERE to_jsonb(r) ->> 'prattrs' IS NOT NULL
			OR a.stored IS NOT NULL AND to_jsonb(p) ->> 'pubgencols' = 'n')
		FROM pg_publication p LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid
			AND r.prrelid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)))
		WHERE p.oid IS DISTINCT FROM ` + ownPublication + ` AND (pubupdate OR pubdelete) AND (puballtables OR r.oid IS NOT NULL OR EXISTS (
			SELECT FROM pg_depend publication JOIN pg_depend namespace USING (classid, objid)
			WHERE publication.refclassid = 'pg_publication'::regclass AND publication.refobjid = p.oid
				AND namespace.refclassid = 'pg_namespace'::regclass AND namespace.refobjid IN (
					SELECT c.relnamespace UNION SELECT relnamespace FROM pg_partition_ancestors(c.oid)
					JOIN pg_class ON pg_class.oid = relid)))
	) other(shared, partial)
	WHERE c.oid IN (SELECT oid FROM wanted UNION SELECT prrelid FROM own UNION SELECT unnest($2::oid[]))
		AND relkind IN ('r', 'p') AND relpersistence <> 't' AND (relkind = 'r' OR own.oid IS NOT NULL)
	ORDER BY 2`

// identityColumns returns an SQL expression for the columns of an index of the pg_class row c that can identify rows.
func identityColumns(flag string) string {
	return `ARRAY(SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
		WHERE indrelid = c.oid AND indimmediate AND indisvalid AND ` + flag + `)`
}

// logCatalog is what the database has of log capture, and the tables that some entities need in it.
type logCatalog struct {
	logState
	tables  []logTable
	earlier map[uint32]earlierIdentity // of the tables that Install has altered
}

// earlierIdentity is a row of tidings.replica_identity.
type earlierIdentity struct {
	OID      uint32
	Identity string
	Index    string // empty unless that index still exists
}

func readLogCatalog(ctx context.Context, q pgdb.Querier, entities []source.Entity) (c logCatalog, err error) {
	c.logState, err = readLogState(ctx, q)
	if err != nil || len(entities) == 0 && !c.HasPublication && !c.HasIdentities {
		return c, err
	}
	c.earlier = map[uint32]earlierIdentity{}
	var altered []uint32
	if c.HasIdentities {
		rows, err := queryAll[earlierIdentity](ctx, q, `
			SELECT relation::oid, identity, coalesce((SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid
				WHERE indrelid = relation AND relname = index_name AND indisunique AND indimmediate AND NOT EXISTS (
					SELECT FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey) AND NOT attnotnull)), '')
			FROM tidings.replica_identity`)
		if err != nil {
			return c, err
		}
		for _, row := range rows {
			c.earlier[row.OID] = row
			altered = append(altered, row.OID)
		}
	}
	var names []string
	for _, e := range entities {
		names = append(names, capturedTables(e)...)
	}
	c.tables, err = queryAll[logTable](ctx, q, logTablesQuery, names, altered)
	return c, err
}

// capturedTables names the tables whose changes an entity needs.
func capturedTables(e source.Entity) (names []string) {
	if e.Events {
		return nil
	}
	if !e.Computed {
		names = append(names, e.Table)
	}
	for _, w := range e.Watch {
		names = append(names, w.Table)
	}
	return names
}

// serves reports whether an entity needs the table's changes.
func (t logTable) serves(e source.Entity) bool {
	return slices.ContainsFunc(capturedTables(e), func(name string) bool { return slices.Contains(t.Roots, name) })
}

// identityKey returns the columns whose old values are logged, unless all are.
func (t logTable) identityKey() []string {
	switch t.Identity {
	case identityDefault:
		return t.PrimaryKey
	case identityIndex:
		return t.IndexKey
	}
	return nil
}

// writable reports whether the table accepts updates and deletes while it is published.
func (t logTable) writable() bool {
	if t.Identity == identityFull {
		return t.NotFull == ""
	}
	return len(t.identityKey()) > 0
}

// hasWantedIdentity reports whether the replica identity is FULL, or a key where it cannot be.
func (t logTable) hasWantedIdentity() bool {
	return t.writable() && (t.Identity == identityFull || t.NotFull != "")
}

// refusal says why an entity cannot take the table's changes from the log. It returns nil if it can.
func (t logTable) refusal(e source.Entity) error {
	if t.Unlogged {
		return source.Broken(`table %s is unlogged, so the log lacks its changes; `+
			`run ALTER TABLE %[1]s SET LOGGED, or set "capture" to triggers`, t.Name)
	}
	if t.NotFull == "" {
		return nil
	}
	key := t.identityKey()
	if len(key) == 0 {
		key = t.PrimaryKey
	}
	needed, err := t.neededColumns(e)
	if err != nil {
		return err
	}
	needed = slices.DeleteFunc(needed, func(name string) bool { return slices.Contains(key, name) || !slices.Contains(t.Columns, name) })
	if len(needed) == 0 && len(key) > 0 {
		return nil
	}
	return source.Broken(`the log lacks the old values of (%s) in table %s, and REPLICA IDENTITY FULL would make its updates fail, `+
		`since %s; change that, or set "capture" to triggers`, strings.Join(needed, ", "), t.Name, t.NotFull)
}

// neededColumns names the columns whose old values an entity needs.
func (t logTable) neededColumns(e source.Entity) (names []string, err error) {
	if !e.Computed && slices.Contains(t.Roots, e.Table) {
		names = slices.Concat(e.Schema.Key, e.Critical, e.Content, []string{e.RVersion})
	}
	available := make([]wire.Column, len(t.Columns))
	for i, name := range t.Columns {
		available[i].Name = name
	}
	for _, w := range e.Watch {
		if !slices.Contains(t.Roots, w.Table) {
			continue
		}
		columns, err := watchedColumns(w, available)
		if err != nil {
			return nil, err
		}
		for _, c := range columns {
			names = append(names, c.Name)
		}
	}
	return names, nil
}

// fault says why the table's changes do not all reach the hub, or returns "".
func (t logTable) fault() string {
	switch {
	case t.Unlogged:
		return "table " + t.Name + " is unlogged, so its changes are missed; run ALTER TABLE " + t.Name + " SET LOGGED, then tidings apply"
	case t.Membership == 0:
		return "table " + t.Name + " is not in publication tidings, so its changes are missed; run tidings apply"
	case t.Filtered:
		return "publication tidings has a row filter or a column list for table " + t.Name + "; run tidings apply"
	case !t.hasWantedIdentity():
		return "the replica identity of table " + t.Name + " is not the one that capture needs; run tidings apply"
	}
	return ""
}
