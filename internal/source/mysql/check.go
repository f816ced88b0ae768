package mysql

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

const storageRemedy = `on MariaDB, give the source's user the PROCESS privilege; on MySQL, give the table a tablespace of its own`

// checker gathers findings, those of one entity at a time.
type checker struct {
	*Source
	entity      string
	facts       *serverFacts
	truncatable []mysqldb.Table // the tables whose storage is hidden, of entities without a resync schedule
	findings    []source.Finding
}

func (c *checker) report(severity source.Severity, format string, args ...any) {
	c.findings = append(c.findings, source.Finding{Entity: c.entity, Severity: severity, Text: fmt.Sprintf(format, args...)})
}

// reportUninstalled reports a fault that Install fixes.
func (c *checker) reportUninstalled(format string, args ...any) {
	c.report(source.Fault, format, args...)
	c.findings[len(c.findings)-1].Uninstalled = true
}

// Check changes nothing and locks no row.
func (s *Source) Check(ctx context.Context, entities []source.Entity) ([]source.Finding, error) {
	c := &checker{Source: s, facts: newServerFacts(s, s.db)}
	if err := c.checkServer(ctx, entities); err != nil {
		return nil, err
	}
	if err := c.checkCapture(ctx); err != nil {
		return nil, err
	}
	if err := c.checkDefiners(ctx, entities); err != nil {
		return nil, err
	}
	visible, err := s.visibleTriggers(ctx)
	if err != nil {
		return nil, err
	}
	emit, err := s.planEmit(ctx, entities)
	if err != nil {
		return nil, err
	}
	if len(emit) > 0 {
		c.reportUninstalled("function tidings_emit or table tidings_event_entity is missing, out of date or hidden from this user; " +
			"run tidings apply, or grant EXECUTE and SELECT")
	}
	set := newTriggerSet(s, entities)
	for _, e := range entities {
		if e.Events {
			continue
		}
		c.entity = e.Name
		set.reset()
		err := c.checkEntity(ctx, e, set, visible)
		if _, broken := errors.AsType[*source.BrokenError](err); broken {
			c.report(source.Fault, "%s", err)
		} else if err != nil {
			return nil, err
		}
	}
	c.entity = ""
	c.reportTruncatable(set.catalog)
	return c.findings, nil
}

func (c *checker) checkEntity(ctx context.Context, e source.Entity, set *triggerSet, visible []trigger) error {
	if err := c.checkColumns(ctx, e); err != nil {
		return err
	}
	if err := c.checkTriggers(ctx, e, set, visible); err != nil {
		return err
	}
	return c.checkRisks(ctx, e, set)
}

func (c *checker) checkServer(ctx context.Context, entities []source.Entity) error {
	if c.capturesLog() {
		return c.checkLog(ctx, entities)
	}
	var byStatement bool
	if err := c.db.QueryRowContext(ctx, "SELECT @@log_bin AND @@global.binlog_format = 'STATEMENT'").Scan(&byStatement); err != nil {
		return err
	}
	if byStatement {
		c.report(source.Fault, "binlog_format is STATEMENT, under which the hub cannot record changes as taken; set it to ROW or MIXED")
	}
	return nil
}

// checkCapture checks the hub's own tables.
func (c *checker) checkCapture(ctx context.Context) error {
	missing, err := c.missingTables(ctx)
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		c.reportUninstalled("%s: missing, or hidden from this user; run tidings apply, or grant SELECT, INSERT, UPDATE and DELETE",
			strings.Join(missing, ", "))
		return nil
	}
	for _, statement := range []string{
		"UPDATE tidings_capture SET taken = taken WHERE FALSE",
		"UPDATE tidings_change SET taken = taken WHERE FALSE",
		"DELETE FROM tidings_change WHERE FALSE",
		"INSERT INTO tidings_change_archive SELECT * FROM tidings_change WHERE FALSE",
		"DELETE FROM tidings_change_archive WHERE FALSE AND id = 0",
	} {
		if err := c.checkPrivilege(ctx, statement); err != nil {
			return err
		}
	}
	if _, err := c.state(ctx, c.db, ""); err != nil {
		c.report(source.Fault, "%s", err)
	}
	return nil
}

// checkPrivilege runs a statement that touches no row, and reports a fault if a privilege is missing.
func (c *checker) checkPrivilege(ctx context.Context, statement string) error {
	_, err := c.db.ExecContext(ctx, statement)
	if code := mysqldb.Code(err); code == errTableDenied || code == errColumnDenied {
		c.report(source.Fault, "%s; grant that privilege", err)
		return nil
	}
	return err
}

// checkColumns compares the published columns and key with the current ones.
func (c *checker) checkColumns(ctx context.Context, e source.Entity) error {
	t, err := c.table(ctx, c.db, e.Table)
	if err != nil {
		return err
	}
	available, err := t.available(ctx, c.db, e.Entity, e.Schema.Key)
	if err != nil {
		return err
	}
	if err := checkCompatible(e, available); err != nil {
		return err
	}
	now, err := c.Describe(ctx, e.Entity)
	if err != nil {
		return err
	}
	if !slices.Equal(now.Schema.Key, e.Schema.Key) {
		return source.Broken("the primary key has changed to (%s); run tidings apply", strings.Join(now.Schema.Key, ", "))
	}
	for _, column := range now.Schema.Columns {
		if i := e.Schema.Index(column.Name); i < 0 {
			c.report(source.Drift, "%s", source.HeldColumn(e.Name, column.Name))
		} else if was := e.Schema.Columns[i]; declared(was) != declared(column) {
			c.report(source.Drift, "column %q has changed from %s to %s; run tidings apply to publish the new shape",
				column.Name, declared(was), declared(column))
		}
	}
	if e.RVersion == "" {
		return nil
	}
	return classifyError(c.checkPrivilege(ctx, fmt.Sprintf("UPDATE %s SET %s WHERE FALSE", t, t.acknowledgeAssignments(e))))
}

func declared(c wire.Column) string {
	if c.Nullable {
		return c.Type
	}
	return c.Type + " NOT NULL"
}

// checkTriggers reports the entity's triggers that are missing or outdated.
func (c *checker) checkTriggers(ctx context.Context, e source.Entity, set *triggerSet, visible []trigger) error {
	if err := set.addEntity(ctx, e); err != nil {
		return err
	}
	var uncaptured []string
	for _, w := range set.triggers {
		exists, err := c.exists(ctx, w.trigger, visible)
		if err != nil {
			return classifyError(err)
		}
		tooEarly, err := c.runsTooEarly(ctx, w)
		if err != nil {
			return classifyError(err)
		}
		switch {
		case exists && !tooEarly:
		case len(w.foreignKeys) == 0:
			c.reportUninstalled("trigger %s (%s on table %s) is missing or out of date; run tidings apply", w.name, w.when, w.table.Name)
		default:
			uncaptured = append(uncaptured, w.foreignKeys...)
		}
	}
	if len(uncaptured) > 0 {
		slices.Sort(uncaptured)
		c.reportUninstalled("the triggers that capture the cascades of foreign key %s are missing or out of date; run tidings apply",
			strings.Join(slices.Compact(uncaptured), ", "))
	}
	return nil
}

// checkRisks reports the kinds of write that fire no trigger, unless a resync schedule covers them.
func (c *checker) checkRisks(ctx context.Context, e source.Entity, set *triggerSet) error {
	for _, column := range keyColumns(e) {
		if column.Nullable {
			c.report(source.Risk, "key column %q allows NULL, and a row with NULL there is not published; make it NOT NULL", column.Name)
		}
	}
	if e.Resync != "" {
		return nil
	}
	if c.capturesLog() {
		return c.checkLogRisks(ctx, e, set)
	}
	if err := c.checkCascadePrivileges(ctx, set); err != nil {
		return err
	}
	covered := map[mysqldb.Table]bool{}
	for _, sqlName := range e.Tables() {
		name, err := c.resolve(sqlName)
		if err != nil {
			return err
		}
		covered[name] = true
		t, err := c.facts.table(ctx, name)
		if err != nil {
			return err
		}
		if len(t.storage) > 0 {
			continue
		}
		c.truncatable = append(c.truncatable, name)
		d, err := set.catalog.definition(ctx, name)
		if err != nil {
			return err
		}
		if d.partitioned {
			c.report(source.Risk, "truncating or exchanging a partition of table %s may go unnoticed; %s", sqlName, storageRemedy)
		}
	}
	return c.checkUnwatched(ctx, e.Query, covered)
}

// checkCascadePrivileges reports the grants without which a cascade into the entity's tables is missed.
func (c *checker) checkCascadePrivileges(ctx context.Context, set *triggerSet) error {
	tables := slices.Clone(set.hidden)
	for _, w := range set.forbidden {
		exists, err := c.exists(ctx, w.trigger, nil)
		if err != nil {
			return classifyError(err)
		}
		if !exists {
			tables = append(tables, w.table)
		}
	}
	for i, t := range tables {
		if slices.Index(tables, t) == i {
			c.report(source.Risk, "this user cannot capture the cascades of foreign keys at table %s; "+
				`grant SELECT and TRIGGER on it and run tidings apply, or give the entity a "resync" schedule`, t)
		}
	}
	return nil
}

// reportTruncatable names, in one finding, the tables that TRUNCATE can empty. The server refuses it for a table that
// another's foreign key refers to.
func (c *checker) reportTruncatable(tables *catalog) {
	var names []string
	for _, t := range c.truncatable {
		name := c.qualifiedName(t.Database, t.Name)
		if !tables.isReferenced(t) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		c.report(source.Risk, "TRUNCATE of %s goes unnoticed if rows are inserted soon after; %s",
			strings.Join(names, " or "), storageRemedy)
	}
}

var joinedTable = regexp.MustCompile("(?i)\\b(?:FROM|JOIN)\\s+((?:`[^`]+`|[\\pL\\pN_$.])+)")

// checkUnwatched reports the tables that a query reads and that have no trigger. It searches the query's text, since the server
// does not say which tables a query reads.
func (c *checker) checkUnwatched(ctx context.Context, query string, covered map[mysqldb.Table]bool) error {
	for _, m := range joinedTable.FindAllStringSubmatch(query, -1) {
		t, _, _, err := c.capturable(ctx, m[1])
		if _, notATable := errors.AsType[*source.BrokenError](err); notATable { // such as a view, or EXTRACT(DAY FROM column)
			continue
		}
		if err != nil {
			return err
		}
		if !covered[t.Table] {
			covered[t.Table] = true
			c.report(source.Risk, `the query reads table %s, whose changes refresh no record; add it to "watch", or set "resync"`, m[1])
		}
	}
	return nil
}
