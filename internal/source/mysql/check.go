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

const resyncRemedy = `give the entity a "resync" schedule, or run tidings resync afterwards`

// checker gathers findings, those of one entity at a time.
type checker struct {
	*Source
	entity   string
	findings []source.Finding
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
	c := &checker{Source: s}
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
	for _, e := range entities {
		if e.Events {
			continue
		}
		c.entity = e.Name
		err := c.checkEntity(ctx, e, newTriggerSet(s, entities), visible)
		if _, broken := errors.AsType[*source.BrokenError](err); broken {
			c.report(source.Fault, "%s", err)
		} else if err != nil {
			return nil, err
		}
	}
	return c.findings, nil
}

func (c *checker) checkEntity(ctx context.Context, e source.Entity, set *triggerSet, visible []trigger) error {
	if err := c.checkColumns(ctx, e); err != nil {
		return err
	}
	if err := c.checkTriggers(ctx, e, set, visible); err != nil {
		return err
	}
	return c.checkRisks(ctx, e)
}

// checkCapture checks the server and the hub's own tables.
func (c *checker) checkCapture(ctx context.Context) error {
	var byStatement bool
	if err := c.db.QueryRowContext(ctx, "SELECT @@log_bin AND @@global.binlog_format = 'STATEMENT'").Scan(&byStatement); err != nil {
		return err
	}
	if byStatement {
		c.report(source.Fault, "binlog_format is STATEMENT, under which the hub cannot record changes as taken; set it to ROW or MIXED")
	}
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
		} else if was := e.Schema.Columns[i]; was != column {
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
	for _, w := range set.triggers {
		exists, err := c.exists(ctx, w.trigger, visible)
		if err != nil {
			return classifyError(err)
		}
		if !exists {
			c.reportUninstalled("trigger %s (%s on table %s) is missing or out of date; run tidings apply, then tidings resync %s",
				w.name, w.when, w.table.Name, e.Name)
		}
	}
	return nil
}

// cascade finds cascading foreign keys in SHOW CREATE TABLE. MariaDB's information_schema hides them from a user who may
// only read the table.
var cascade = regexp.MustCompile("(?m)^  CONSTRAINT (`.+?`) FOREIGN KEY .*?( ON (?:DELETE|UPDATE) (?:CASCADE|SET NULL).*?),?$")

// checkRisks reports the kinds of write that fire no trigger, unless a resync schedule covers them.
func (c *checker) checkRisks(ctx context.Context, e source.Entity) error {
	for _, column := range keyColumns(e) {
		if column.Nullable {
			c.report(source.Risk, "key column %q allows NULL, and a row with NULL there is not published; make it NOT NULL", column.Name)
		}
	}
	if e.Resync != "" {
		return nil
	}
	tables := e.Tables()
	covered := map[mysqldb.Table]bool{}
	c.report(source.Risk, "TRUNCATE of %s fires no trigger; %s", strings.Join(tables, " or "), resyncRemedy)
	for _, sqlName := range tables {
		name, err := c.resolve(sqlName)
		if err != nil {
			return err
		}
		covered[name] = true
		var ddl string
		err = c.db.QueryRowContext(ctx, "SHOW CREATE TABLE "+name.String()).Scan(new(string), &ddl)
		if mysqldb.Code(err) == errTableDenied {
			c.report(source.Risk, "a grant on columns alone hides whether table %s has a foreign key that cascades, "+
				"which fires no trigger; %s", sqlName, resyncRemedy)
		} else if err != nil {
			return classifyError(err)
		}
		for _, m := range cascade.FindAllStringSubmatch(ddl, -1) {
			c.report(source.Risk, "foreign key %s of table %s has%s, and a cascade fires no trigger; %s", m[1], sqlName, m[2], resyncRemedy)
		}
		if strings.Contains(ddl, " PARTITION BY ") {
			c.report(source.Risk, "dropping, truncating or exchanging a partition of table %s fires no trigger; %s", sqlName, resyncRemedy)
		}
	}
	return c.checkUnwatched(ctx, e.Query, covered)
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
