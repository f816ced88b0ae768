package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// Lacking implements source.Privileged. It reads SHOW GRANTS, which unlike information_schema covers the active roles.
func (s *Source) Lacking(ctx context.Context, entities []source.Entity) (missingGrants []string, err error) {
	lines, err := queryStrings(ctx, s.db, "SHOW GRANTS")
	if err != nil {
		return nil, err
	}
	var user account
	var needsSuper bool // to create a trigger
	row := s.db.QueryRowContext(ctx, "SELECT CURRENT_USER(), @@log_bin AND NOT @@log_bin_trust_function_creators")
	if err := row.Scan(&user, &needsSuper); err != nil {
		return nil, err
	}
	report := func(text string) {
		if !slices.Contains(missingGrants, text) {
			missingGrants = append(missingGrants, text)
		}
	}
	need := func(t mysqldb.Table, privileges ...string) {
		privileges = slices.DeleteFunc(privileges, func(p string) bool { return granted(lines, p, t) })
		if len(privileges) > 0 {
			report(fmt.Sprintf("GRANT %s ON %s TO %s", strings.Join(privileges, ", "), t, user))
		}
	}

	missing, err := s.missingTables(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range missing {
		need(mysqldb.Table{Database: s.database, Name: name}, "CREATE", "SELECT", "INSERT", "UPDATE", "DELETE")
	}
	set := newTriggerSet(s, entities)
	for _, e := range entities {
		if err := set.addEntity(ctx, e); err != nil {
			return nil, err
		}
	}
	visible, err := s.visibleTriggers(ctx)
	if err != nil {
		return nil, err
	}
	for _, w := range set.triggers {
		exists, err := s.exists(ctx, w.trigger, visible)
		if err != nil {
			return nil, err
		}
		if exists {
			continue
		}
		need(mysqldb.Table{Database: w.table.Database, Name: w.table.Name}, "TRIGGER")
		if needsSuper && !granted(lines, "SUPER", mysqldb.Table{}) {
			report("with the binary log on: SET GLOBAL log_bin_trust_function_creators = 1")
		}
	}
	return missingGrants, nil
}

var (
	grantLine = regexp.MustCompile("^GRANT (.+) ON (?:\\*|`((?:[^`]|``)+)`)\\.(?:\\*|`((?:[^`]|``)+)`) TO ")
	wildcards = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")
)

// granted reports whether some line of SHOW GRANTS gives a privilege on a whole table.
func granted(lines []string, privilege string, t mysqldb.Table) bool {
	return slices.ContainsFunc(lines, func(line string) bool {
		m := grantLine.FindStringSubmatch(line)
		if m == nil || m[1] != "ALL PRIVILEGES" && !slices.Contains(strings.Split(strings.ReplaceAll(m[1], ", ", ","), ","), privilege) {
			return false
		}
		database := strings.ReplaceAll(m[2], "``", "`")
		table := strings.ReplaceAll(m[3], "``", "`")
		if table != "" {
			return strings.EqualFold(database, t.Database) && strings.EqualFold(table, t.Name)
		}
		matches, _ := regexp.MatchString("(?i)^"+wildcards.Replace(regexp.QuoteMeta(database))+"$", t.Database) // quoted, so it compiles
		return database == "" || matches && t.Database != ""
	})
}
