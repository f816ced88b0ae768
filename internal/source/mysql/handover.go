package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// needsNewDefiner reports whether this user's apply must recreate an object under another definer.
func (o *ownership) needsNewDefiner(object definedObject) bool {
	broken := len(o.missingGrants(object)) > 0 && object.definer != o.newDefiner(object.trigger)
	switch {
	case !o.isAdministrator():
		return broken
	case object.definer.isCaptureRole():
		return false // planRole repairs the role
	}
	return broken || !object.definer.isDurable()
}

// newDefiner returns the account that a trigger, or tidings_emit, runs as if this user makes it.
func (o *ownership) newDefiner(t trigger) account {
	suffices := func(a account) bool { return len(o.missingGrants(definedObject{trigger: t, definer: a})) == 0 }
	switch {
	case o.isAdministrator() && !o.user.isBuiltIn():
		return captureRole
	case o.role != "" && !suffices(o.user) && suffices(o.role):
		return o.role
	}
	return o.user
}

// definerClause returns the clause that follows CREATE. It is empty for the user's own account, so that another can run the plan.
func (o *ownership) definerClause(t trigger) string {
	definer := o.newDefiner(t)
	if definer == o.user {
		return ""
	}
	return "DEFINER = " + definer.String() + " "
}

// checkDefiner refuses to make a trigger that the server would accept and then fail every write with.
func (o *ownership) checkDefiner(t trigger) error {
	onlyThroughRole := granted(o.userGrants, "TRIGGER", t.table) && !granted(o.grants[o.user].lines, "TRIGGER", t.table)
	if !onlyThroughRole || o.newDefiner(t) != o.user {
		return nil
	}
	return fmt.Errorf("MariaDB runs a trigger with the privileges of one account or one role; run GRANT TRIGGER ON %s TO %s",
		t.table, o.user)
}

// planRole makes captureRole, if the statements need it or it has been dropped or revoked.
func (o *ownership) planRole(statements []string) []string {
	needed := slices.ContainsFunc(statements, func(statement string) bool {
		return strings.Contains(statement, "DEFINER = "+account(captureRole).String())
	})
	broken := slices.ContainsFunc(o.objects, func(object definedObject) bool {
		return object.definer.isCaptureRole() && len(o.missingGrants(object)) > 0
	})
	if !o.isAdministrator() || !needed && !broken {
		return nil
	}
	grant := "GRANT " + strings.Join(rolePrivileges, ", ") + " ON *.* TO "
	plan := []string{"CREATE ROLE IF NOT EXISTS " + captureRole, grant + captureRole}
	if !o.mariaDB {
		return plan
	}
	// The password is one that nobody knows, and that a validation plugin accepts.
	create := "EXECUTE IMMEDIATE CONCAT('CREATE USER IF NOT EXISTS " + captureAccount + " IDENTIFIED BY ''Aa1-', UUID(), RAND(), " +
		"''' ACCOUNT LOCK')"
	return append(plan, create, grant+captureAccount)
}

// captureAccount is a locked account with the role's privileges. When pt-online-schema-change copies a trigger on MariaDB, it
// names this account as the definer instead of the role, and every write to the table would fail without it. On MySQL
// the two are the same.
const captureAccount = "`" + captureRole + "`@`%`"

// dropRole drops captureRole together with the last capture on the server that runs as it.
func (o *ownership) dropRole(ctx context.Context) ([]string, error) {
	own := slices.DeleteFunc(slices.Clone(o.objects), func(object definedObject) bool { return !object.definer.isCaptureRole() })
	if len(own) == 0 || !o.isAdministrator() {
		return nil, nil
	}
	var all int
	const ofRole = " WHERE definer IN ('" + captureRole + "@', '" + captureRole + "@%')"
	err := o.source.db.QueryRowContext(ctx, "SELECT (SELECT COUNT(*) FROM information_schema.triggers"+ofRole+") + "+
		"(SELECT COUNT(*) FROM information_schema.routines"+ofRole+")").Scan(&all)
	if err != nil || all > len(own) {
		return nil, err
	}
	return []string{"DROP ROLE IF EXISTS " + captureRole, "DROP USER IF EXISTS " + captureAccount}, nil
}

func (o *ownership) createTrigger(w wantedTrigger) string {
	s := o.source
	name := s.qualifiedName(w.table.Database, w.name)
	onTable := s.qualifiedName(w.table.Database, w.table.Name)
	return fmt.Sprintf("CREATE %sTRIGGER %s %s ON %s FOR EACH ROW\n%s", o.definerClause(w.trigger), name, w.when, onTable, w.body)
}

// handOverTrigger recreates an existing trigger if it needs a new definer.
func (o *ownership) handOverTrigger(w wantedTrigger) []string {
	needed := slices.ContainsFunc(o.objects, func(object definedObject) bool {
		return object.trigger == w.trigger && o.needsNewDefiner(object)
	})
	if !needed {
		return nil
	}
	return o.recreateTrigger(w)
}

// recreateTrigger drops a trigger and creates it again. A temporary copy, the twin, captures changes in between. A twin that
// an interrupted apply left behind is dropped as stale.
func (o *ownership) recreateTrigger(w wantedTrigger) []string {
	twin := w
	twin.name = o.source.prefix(w.table.Database) + "twin" + triggerSuffix.FindString(w.name)
	drop := o.source.drop
	return []string{drop(twin.trigger), o.createTrigger(twin), drop(w.trigger), o.createTrigger(w), drop(twin.trigger)}
}

// planEmitDefiner amends the statements of planEmit, so that the function gets the right definer and keeps its grants.
func (o *ownership) planEmitDefiner(ctx context.Context, statements []string, entities []source.Entity) ([]string, error) {
	isCreate := func(statement string) bool { return strings.HasPrefix(statement, "CREATE FUNCTION tidings_emit") }
	emitter := source.NewEmitter(entities, mysqldb.Literal)
	handOver := slices.ContainsFunc(o.objects, func(object definedObject) bool { return object.isEmit() && o.needsNewDefiner(object) })
	if handOver && !slices.ContainsFunc(statements, isCreate) {
		create, _, err := createEmit(emitter)
		if err != nil {
			return nil, err
		}
		statements = append(statements, dropEmit, create)
	}
	at := slices.IndexFunc(statements, isCreate)
	if at < 0 {
		return statements, nil
	}
	definition := o.definerClause(trigger{}) + strings.TrimPrefix(statements[at], "CREATE ")
	statements[at] = "CREATE " + definition
	if !slices.Contains(statements, dropEmit) {
		return statements, nil
	}
	if o.mariaDB { // its CREATE OR REPLACE keeps the grants, and no call finds the function missing
		statements[at] = "CREATE OR REPLACE " + definition
		return slices.DeleteFunc(statements, func(statement string) bool { return statement == dropEmit }), nil
	}
	callers, err := queryStrings(ctx, o.source.db, `SELECT CONCAT(user, '@', host) FROM mysql.procs_priv WHERE db = DATABASE()
		AND routine_name = 'tidings_emit' AND routine_type = 'FUNCTION' AND FIND_IN_SET('Execute', proc_priv) ORDER BY 1`)
	if mysqldb.Code(err) == errTableDenied || !o.isAdministrator() {
		return statements, nil
	}
	for _, caller := range callers {
		statements = append(statements, "GRANT EXECUTE ON FUNCTION tidings_emit TO "+account(caller).String())
	}
	return statements, err
}
