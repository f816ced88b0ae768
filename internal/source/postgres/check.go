package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/source"
)

// Check implements source.Installer.
func (s *Source) Check(ctx context.Context, entities []source.Entity) ([]source.Finding, error) {
	findings, err := s.check(ctx, entities)
	return findings, s.wrapError(err)
}

func (s *Source) check(ctx context.Context, entities []source.Entity) (findings []source.Finding, err error) {
	in, err := s.inspect(ctx)
	if err != nil {
		return nil, err
	}
	report := func(found ...source.Finding) {
		for _, f := range found {
			if !slices.Contains(findings, f) {
				findings = append(findings, f)
			}
		}
	}
	// fault reports a broken entity as a finding, and returns any other error.
	fault := func(e source.Entity, err error) error {
		if broken, ok := errors.AsType[*source.BrokenError](err); ok {
			report(source.Finding{Entity: e.Name, Severity: source.Fault, Text: broken.Reason})
			return nil
		}
		return err
	}
	logFindings, err := s.checkLog(ctx, entities)
	if err != nil {
		return nil, err
	}
	report(logFindings...)
	for _, e := range entities {
		err := s.readTables(ctx, func(tx pgx.Tx) error {
			now, err := describe(ctx, tx, e.Entity)
			if err != nil || e.Events {
				return err
			}
			report(findDrift(e, now)...)
			found, err := findRisks(ctx, tx, now)
			report(found...)
			if err != nil || e.Query == "" || e.Resync != "" {
				return err
			}
			found, err = findUnwatched(ctx, tx, now)
			report(found...)
			return err
		})
		if err := fault(e, err); err != nil {
			return nil, err
		}
	}
	functions, err := s.wantedFunctions(ctx, entities, fault)
	if err != nil {
		return nil, err
	}
	base, err := s.baseSteps(in)
	if err != nil {
		return nil, err
	}
	var publish []step
	if s.readsLog() {
		publish, _, err = s.logSteps(ctx, in.role, entities, fault)
		if err != nil && !errors.Is(err, errNameTaken) { // checkLog has reported that
			return nil, err
		}
	}
	emit, err := in.emitSteps(entities)
	for _, st := range slices.Concat(base, emit, publish, in.triggerSteps(functions)) {
		st.finding.Uninstalled = true
		if len(st.entities) == 0 {
			report(st.finding)
		}
		for _, name := range st.entities {
			st.finding.Entity = name
			report(st.finding)
		}
	}
	return findings, err
}

// findDrift compares the columns and key that were applied with the current ones.
func findDrift(applied, now source.Entity) (findings []source.Finding) {
	report := func(severity source.Severity, format string, args ...any) {
		findings = append(findings, source.Finding{
			Entity: applied.Name, Severity: severity, Text: fmt.Sprintf(format, args...) + "; run tidings apply to publish the new shape",
		})
	}
	for _, was := range applied.Selected {
		is, missing := pick(now.Selected, []string{was.Name})
		switch {
		case missing != "":
			report(source.Fault, "column %s was dropped or renamed", was.Name)
		case is[0].Type != was.Type && fits(was.Kind, is[0].Kind):
			report(source.Drift, "column %s was %s and is now %s", was.Name, was.Type, is[0].Type)
		case is[0].Type != was.Type:
			report(source.Fault, "column %s was %s and is now %s", was.Name, was.Type, is[0].Type)
		case is[0].Nullable && !was.Nullable:
			report(source.Drift, "column %s may now be NULL", was.Name)
		}
	}
	for _, c := range now.Schema.Columns {
		if applied.Schema.Index(c.Name) < 0 {
			text := source.HeldColumn(applied.Name, c.Name)
			findings = append(findings, source.Finding{Entity: applied.Name, Severity: source.Drift, Text: text})
		}
	}
	if !slices.Equal(applied.Schema.Key, now.Schema.Key) {
		report(source.Drift, "the primary key is now (%s)", strings.Join(now.Schema.Key, ", "))
	}
	return findings
}

// findRisks reports properties of an entity's tables that make capture miss changes, run slowly or fail.
func findRisks(ctx context.Context, tx pgx.Tx, e source.Entity) ([]source.Finding, error) {
	return queryAll[source.Finding](ctx, tx, `
		SELECT $1::text, severity, format(message, name, $4::text), false
		FROM unnest($2::text[]) WITH ORDINALITY t(name, place) JOIN pg_class c ON c.oid = to_regclass(name), LATERAL (VALUES
			('risk', place = 1 AND EXISTS (SELECT FROM pg_attribute
					WHERE attrelid = c.oid AND attname = ANY ($3::text[]) AND NOT attnotnull),
				'rows of table %s with NULL in the key are not published; make the key columns NOT NULL'),
			('risk', place = 1 AND NOT $5 AND NOT EXISTS (SELECT FROM pg_index
					JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
					WHERE indrelid = c.oid AND attname = ANY ($3::text[])),
				'table %s has no index on the key, so each batch reads all of it; create one'),
			('fault', CASE WHEN place = 1 AND $4 <> '' THEN NOT has_column_privilege(c.oid, $4::text, 'UPDATE') END,
				'rversion cannot be turned odd; GRANT UPDATE (%2$I) ON %1$s to the source''s role')
		) hazard(severity, applies, message) WHERE applies`, e.Name, e.Tables(), e.Schema.Key, e.RVersion, e.Computed)
}

// findUnwatched reports the tables that an entity's query reads and that have no trigger, even those behind a view. It finds
// them by the locks that describing the entity took in this transaction. A partition is reported as its parent.
func findUnwatched(ctx context.Context, tx pgx.Tx, e source.Entity) ([]source.Finding, error) {
	return queryAll[source.Finding](ctx, tx, `
		WITH locked AS (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384)
		SELECT $1::text, 'risk', format(CASE WHEN relkind IN ('r', 'p')
			THEN 'the query reads table %s, whose changes refresh no record; add it to "watch", or set "resync"'
			ELSE 'the query reads %s, which cannot be watched; set "resync"' END, oid::regclass), false
		FROM pg_class WHERE oid IN (TABLE locked) AND relkind IN ('r', 'p', 'm', 'f')
			AND oid NOT IN (SELECT to_regclass(name) FROM unnest($2::text[]) name)
			AND oid NOT IN (SELECT inhrelid FROM pg_inherits WHERE inhparent IN (TABLE locked))
		ORDER BY 3`, e.Name, e.Tables())
}
