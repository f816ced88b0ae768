package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

var _ source.Switcher = (*Source)(nil)

// Capture implements source.Switcher.
func (s *Source) Capture() config.Capture { return s.capture }

func (s *Source) capturesLog() bool { return s.capture == config.CaptureLog }

// InstallBeside implements source.Switcher. Capture from the log has nothing of its own for triggers to remove.
func (s *Source) InstallBeside(ctx context.Context, entities []source.Entity) error {
	return s.install(ctx, entities, func(trigger) bool { return !s.capturesLog() })
}

// logObstacles names each setting and privilege that capture from the log lacks, with its remedy.
func (s *Source) logObstacles(ctx context.Context, entities []source.Entity) ([]string, error) {
	settings, err := s.logSettings(ctx)
	if err != nil {
		return nil, err
	}
	databases, err := newTriggerSet(s, entities).loggedDatabases(ctx, entities)
	if err != nil {
		return nil, err
	}
	obstacles := settings.faults(databases)
	lines, err := queryStrings(ctx, s.db, "SHOW GRANTS")
	if err != nil {
		return nil, err
	}
	var lacking []string
	if !granted(lines, "REPLICATION SLAVE", mysqldb.Table{}) {
		lacking = append(lacking, "REPLICATION SLAVE")
	}
	switch {
	case settings.statusDenied && settings.isMariaDB():
		lacking = append(lacking, "BINLOG MONITOR")
	case settings.statusDenied:
		lacking = append(lacking, "REPLICATION CLIENT")
	}
	if len(lacking) == 0 {
		return obstacles, nil
	}
	var user account
	if err := s.db.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&user); err != nil {
		return nil, err
	}
	grant := fmt.Sprintf("GRANT %s ON *.* TO %s", strings.Join(lacking, ", "), user)
	return append(obstacles, "this user may not read the binary log; run "+grant), nil
}

// requireLog keeps Install from dropping the triggers while the log cannot take their place.
func (s *Source) requireLog(ctx context.Context, entities []source.Entity) error {
	if !s.capturesLog() {
		return nil
	}
	obstacles, err := s.logObstacles(ctx, entities)
	if err != nil || len(obstacles) == 0 {
		return err
	}
	return fmt.Errorf("cannot capture from the log: %s", strings.Join(obstacles, ". Also, "))
}

// loggedDatabases returns the databases whose changes must be in the log: the hub's own, those of the entities' tables, and
// those where a cascade into them can start. It leaves out a table that cannot be read, which Check reports with its entity.
func (set *triggerSet) loggedDatabases(ctx context.Context, entities []source.Entity) ([]string, error) {
	databases := []string{set.source.database}
	for _, e := range entities {
		tables, err := set.loggedTables(ctx, e)
		if _, broken := errors.AsType[*source.BrokenError](err); broken {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, t := range tables {
			databases = append(databases, t.Database)
		}
	}
	slices.Sort(databases)
	return slices.Compact(databases), nil
}

// loggedTables returns an entity's tables with those where a cascade into them can start.
func (set *triggerSet) loggedTables(ctx context.Context, e source.Entity) (tables []mysqldb.Table, err error) {
	if e.Events {
		return nil, nil
	}
	for _, sqlName := range e.Tables() {
		name, err := set.source.resolve(sqlName)
		if err != nil {
			return nil, err
		}
		keys, err := set.catalog.allCascadingKeys(ctx, name)
		if err != nil {
			return nil, err
		}
		tables = append(tables, name)
		for _, key := range keys {
			tables = append(tables, key.parent)
		}
	}
	return tables, nil
}

// addForLog adds the only triggers that capture from the log has, those of rversion. It checks the columns that the reader needs.
func (set *triggerSet) addForLog(ctx context.Context, e source.Entity) error {
	tables, err := set.capturedTables(ctx, e)
	if err != nil {
		return err
	}
	for _, t := range tables {
		if t.watch != nil || e.RVersion == "" {
			continue
		}
		if err := set.addRVersion(e, t.table); err != nil {
			return err
		}
	}
	return nil
}

// checkLog checks the server's settings and the user's privileges for reading the log.
func (c *checker) checkLog(ctx context.Context, entities []source.Entity) error {
	obstacles, err := c.logObstacles(ctx, entities)
	if err != nil {
		return err
	}
	for _, obstacle := range obstacles {
		c.report(source.Fault, "%s", obstacle)
	}
	settings, err := c.logSettings(ctx)
	if err != nil {
		return err
	}
	risk, err := settings.retentionRisk(ctx, c.db)
	if risk != "" {
		c.report(source.Risk, "%s", risk)
	}
	return err
}

// checkLogRisks reports the changes to an entity that the reader of the log cannot see.
func (c *checker) checkLogRisks(ctx context.Context, e source.Entity, set *triggerSet) error {
	tables, err := set.loggedTables(ctx, e)
	if err != nil {
		return err
	}
	for i, t := range tables {
		d, err := set.catalog.definition(ctx, t)
		if err != nil {
			return err
		}
		if d.hidden && slices.Index(tables, t) == i {
			c.report(source.Risk, "this user cannot read table %s, so each write to it rereads the entity, "+
				"and cascades that pass through it are missed; grant SELECT on it", t)
		}
	}
	covered := map[mysqldb.Table]bool{}
	for _, sqlName := range e.Tables() {
		name, err := c.resolve(sqlName)
		if err != nil {
			return err
		}
		covered[name] = true
	}
	return c.checkUnwatched(ctx, e.Query, covered)
}

// stampLog notes a fault while the server leaves an entity's tables out of the log, so that it is resynced afterwards.
func (s *Source) stampLog(ctx context.Context, stamp *source.Stamp, e source.Entity, facts *serverFacts) (err error) {
	if facts.log == nil {
		facts.log, err = s.logSettings(ctx)
		if err != nil {
			return err
		}
	}
	var databases []string
	for _, sqlName := range e.Tables() {
		name, err := s.resolve(sqlName)
		if err != nil {
			return err
		}
		databases = append(databases, name.Database)
	}
	if gaps := facts.log.gaps(databases); len(gaps) > 0 {
		stamp.Fault = gaps[0]
	}
	return nil
}
