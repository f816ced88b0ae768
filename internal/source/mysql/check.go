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

func (c *checker) note(severity source.Severity, format string, args ...any) {
	c.findings = append(c.findings, source.Finding{Entity: c.entity, Severity: severity, Text: fmt.Sprintf(format, args...)})
}

// lacks notes a fault that Install mends.
func (c *checker) lacks(format string, args ...any) {
	c.note(source.Fault, format, args...)
	c.findings[len(c.findings)-1].Uninstalled = true
}

// Check changes nothing and locks no row.
func (s *Source) Check(ctx context.Context, entities []source.Entity) ([]source.Finding, error) {
	c := &checker{Source: s}
	if err := c.capture(ctx); err != nil {
		return nil, err
	}
	if err := c.definers(ctx, entities); err != nil {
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
		c.lacks("function tidings_emit or table tidings_event_entity is missing, out of date or hidden from this user; run tidings apply, or grant EXECUTE and SELECT")
	}
	for _, e := range entities {
		if e.Events {
			continue
		}
		c.entity = e.Name
		err := c.shape(ctx, e)
		if err == nil {
			err = c.installed(ctx, e, newTriggerSet(s, entities), visible)
		}
		if err == nil {
			err = c.risks(ctx, e)
		}
		if _, broken := errors.AsType[*source.BrokenError](err); broken {
			c.note(source.Fault, "%s", err)
		} else if err != nil {
			return nil, err
		}
	}
	return c.findings, nil
}

// capture checks the server and the hub's own tables.
func (c *checker) capture(ctx context.Context) error {
	var byStatement bool
	if err := c.db.QueryRowContext(ctx, "SELECT @@log_bin AND @@global.binlog_format = 'STATEMENT'").Scan(&byStatement); err != nil {
		return err
	}
	if byStatement {
		c.note(source.Fault, "binlog_format is STATEMENT, under which the hub cannot mark changes as taken; set it to ROW or MIXED")
	}
	missing, err := c.missingTables(ctx)
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		c.lacks("%s: missing, or hidden from this user; run tidings apply, or grant SELECT, INSERT, UPDATE and DELETE", strings.Join(missing, ", "))
		return nil
	}
	for _, statement := range []string{
		"UPDATE tidings_capture SET taken = taken WHERE FALSE",
		"UPDATE tidings_change SET taken = taken WHERE FALSE",
		"DELETE FROM tidings_change WHERE FALSE",
		"INSERT INTO tidings_change_archive SELECT * FROM tidings_change WHERE FALSE",
		"DELETE FROM tidings_change_archive WHERE FALSE AND id = 0",
	} {
		if err := c.permitted(ctx, statement); err != nil {
			return err
		}
	}
	if _, err := c.state(ctx, c.db, ""); err != nil {
		c.note(source.Fault, "%s", err)
	}
	return nil
}

// permitted tries a statement that touches no row.
func (c *checker) permitted(ctx context.Context, statement string) error {
	_, err := c.db.ExecContext(ctx, statement)
	if code := mysqldb.Code(err); code == errTableDenied || code == errColumnDenied {
		c.note(source.Fault, "%s; grant that privilege", err)
		return nil
	}
	return err
}

// shape compares the published columns with today's.
func (c *checker) shape(ctx context.Context, e source.Entity) error {
	t, err := c.table(ctx, c.db, e.Table)
	if err != nil {
		return err
	}
	available, err := t.available(ctx, c.db, e.Entity, e.Schema.Key)
	if err == nil {
		err = fits(e, available)
	}
	if err != nil {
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
			c.note(source.Drift, "%s", source.HeldColumn(e.Name, column.Name))
		} else if was := e.Schema.Columns[i]; was != column {
			c.note(source.Drift, "column %q has changed from %s to %s; run tidings apply to publish the new shape", column.Name, declared(was), declared(column))
		}
	}
	if e.RVersion == "" {
		return nil
	}
	return blame(c.permitted(ctx, fmt.Sprintf("UPDATE %s SET %s WHERE FALSE", t, t.acknowledging(e))))
}

func declared(c wire.Column) string {
	if c.Nullable {
		return c.Type
	}
	return c.Type + " NOT NULL"
}

func (c *checker) installed(ctx context.Context, e source.Entity, set *triggerSet, visible []trigger) error {
	if err := set.addEntity(ctx, e); err != nil {
		return err
	}
	for _, w := range set.list {
		exists, err := c.exists(ctx, w.trigger, visible)
		if err != nil {
			return blame(err)
		}
		if !exists {
			c.lacks("trigger %s (%s on table %s) is missing or out of date; run tidings apply, then tidings resync %s", w.name, w.when, w.table.Name, e.Name)
		}
	}
	return nil
}

// MariaDB's information_schema hides foreign keys from a user who may only read the table.
var cascade = regexp.MustCompile("(?m)^  CONSTRAINT (`.+?`) FOREIGN KEY .*?( ON (?:DELETE|UPDATE) (?:CASCADE|SET NULL).*?),?$")

// risks names the writes that fire no trigger, unless a schedule makes up for them.
func (c *checker) risks(ctx context.Context, e source.Entity) error {
	for _, column := range keyColumns(e) {
		if column.Nullable {
			c.note(source.Risk, "key column %q allows NULL, and a row with NULL there is not published; make it NOT NULL", column.Name)
		}
	}
	if e.Resync != "" {
		return nil
	}
	tables, covered := e.Tables(), map[mysqldb.Table]bool{}
	c.note(source.Risk, "TRUNCATE of %s fires no trigger; %s", strings.Join(tables, " or "), resyncRemedy)
	for _, spelled := range tables {
		name, err := c.resolve(spelled)
		if err != nil {
			return err
		}
		covered[name] = true
		var ddl string
		err = c.db.QueryRowContext(ctx, "SHOW CREATE TABLE "+name.String()).Scan(new(string), &ddl)
		if mysqldb.Code(err) == errTableDenied {
			c.note(source.Risk, "a grant on columns alone hides whether table %s has a foreign key that cascades, which fires no trigger; %s", spelled, resyncRemedy)
		} else if err != nil {
			return blame(err)
		}
		for _, m := range cascade.FindAllStringSubmatch(ddl, -1) {
			c.note(source.Risk, "foreign key %s of table %s has%s, and a cascade fires no trigger; %s", m[1], spelled, m[2], resyncRemedy)
		}
		if strings.Contains(ddl, " PARTITION BY ") {
			c.note(source.Risk, "dropping, truncating or exchanging a partition of table %s fires no trigger; %s", spelled, resyncRemedy)
		}
	}
	return c.unwatched(ctx, e.Query, covered)
}

var joinedTable = regexp.MustCompile("(?i)\\b(?:FROM|JOIN)\\s+((?:`[^`]+`|[\\pL\\pN_$.])+)")

// unwatched goes by the query's text, since the server does not tell which tables a query reads.
func (c *checker) unwatched(ctx context.Context, query string, covered map[mysqldb.Table]bool) error {
	for _, m := range joinedTable.FindAllStringSubmatch(query, -1) {
		t, _, _, err := c.capturable(ctx, m[1])
		if _, other := errors.AsType[*source.BrokenError](err); other { // such as a view, or EXTRACT(DAY FROM column)
			continue
		} else if err != nil {
			return err
		}
		if !covered[t.Table] {
			covered[t.Table] = true
			c.note(source.Risk, `the query reads table %s, whose changes refresh no record; add it to "watch", or set "resync"`, m[1])
		}
	}
	return nil
}
