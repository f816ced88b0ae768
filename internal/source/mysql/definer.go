package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// A trigger or function runs as its definer, and the server fails the application's statement if that account is gone or has
// lost its privileges. So an administrator's apply gives them to captureRole, which is nobody's login. Its privileges are
// global because a grant follows neither a renamed table nor a dump that is restored under another name.
const captureRole = "tidings_capture"

var rolePrivileges = []string{"SELECT", "INSERT", "UPDATE", "TRIGGER", "EXECUTE"}

// account is a name as information_schema gives it: user@host, with no host for a MariaDB role.
type account string

func (a account) split() (user, host string) {
	at := strings.LastIndexByte(string(a), '@')
	if at < 0 {
		return string(a), ""
	}
	return string(a[:at]), string(a[at+1:])
}

// String returns the account quoted for SQL.
func (a account) String() string {
	user, host := a.split()
	if host == "" {
		return mysqldb.Quote(user)
	}
	return mysqldb.Quote(user) + "@" + mysqldb.Quote(host)
}

func (a account) isCaptureRole() bool {
	user, host := a.split()
	return user == captureRole && (host == "" || host == "%")
}

// isBuiltIn reports whether every server has the account, so that a dump which names it works on any other.
func (a account) isBuiltIn() bool { return a == "root@localhost" || a == "root@127.0.0.1" }

// isDurable reports whether the account is one that nobody drops when a person or a service leaves.
func (a account) isDurable() bool { return a.isCaptureRole() || a.isBuiltIn() }

// definedObject is a trigger or the function tidings_emit, with the account that it runs as. For the function, table is empty.
type definedObject struct {
	trigger
	definer account
}

func (o definedObject) isEmit() bool { return o.table.Name == "" }

// ownership is what the user can see of the accounts that capture runs as.
type ownership struct {
	source     *Source
	user       account
	role       account  // the user's active role, on MariaDB
	userGrants []string // the user's grants, with those of its roles
	mariaDB    bool
	objects    []definedObject
	grants     map[account]grants
}

func (s *Source) ownership(ctx context.Context) (*ownership, error) {
	o := &ownership{source: s, grants: map[account]grants{}}
	const who = "SELECT CURRENT_USER(), COALESCE(/*M! CURRENT_ROLE(), */ ''), VERSION() LIKE '%MariaDB%'"
	if err := s.db.QueryRowContext(ctx, who).Scan(&o.user, &o.role, &o.mariaDB); err != nil {
		return nil, err
	}
	var row definedObject
	err := forEachRow(ctx, s.db, `SELECT trigger_name, event_object_schema, event_object_table, definer FROM information_schema.triggers
		WHERE trigger_name LIKE 'tidings%' AND definer IS NOT NULL ORDER BY 2, 1`,
		[]any{&row.name, &row.table.Database, &row.table.Name, &row.definer}, func() error {
			if s.isOwn(row.trigger) {
				o.objects = append(o.objects, row)
			}
			return nil
		})
	if err != nil {
		return nil, err
	}
	definers, err := queryStrings(ctx, s.db, `SELECT definer FROM information_schema.routines
		WHERE routine_schema = DATABASE() AND routine_name = 'tidings_emit' AND routine_type = 'FUNCTION'`)
	if err != nil {
		return nil, err
	}
	for _, definer := range definers {
		o.objects = append(o.objects, definedObject{trigger: trigger{name: "tidings_emit"}, definer: account(definer)})
	}
	lines, err := queryStrings(ctx, s.db, "SHOW GRANTS")
	if err != nil {
		return nil, err
	}
	o.userGrants = lines
	o.grants[o.user] = grants{lines: lines}
	if o.role != "" { // MariaDB gives a definer none of its roles
		o.role += "@"
		direct := func(line string) bool { return strings.Contains(line, " TO "+o.user.String()) }
		o.grants[o.role] = grants{lines: slices.DeleteFunc(slices.Clone(lines), direct)}
		o.grants[o.user] = grants{lines: slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !direct(line) })}
	}
	for _, object := range o.objects {
		if _, known := o.grants[object.definer]; known {
			continue
		}
		o.grants[object.definer], err = o.grantsOf(ctx, object.definer)
		if err != nil {
			return nil, err
		}
	}
	return o, nil
}

// grants is what SHOW GRANTS says about an account.
type grants struct {
	lines   []string
	dropped bool
	unknown bool // the user may not ask, or the account has roles, whose privileges are not shown
}

func (o *ownership) grantsOf(ctx context.Context, a account) (grants, error) {
	lines, err := queryStrings(ctx, o.source.db, "SHOW GRANTS FOR "+a.String())
	switch mysqldb.Code(err) {
	case errNoGrant:
		return grants{dropped: true}, nil
	case errDatabaseDenied, errTableDenied, errAccessDenied:
		return grants{unknown: true}, nil
	}
	hasRoles := slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "GRANT `") })
	return grants{lines: lines, unknown: hasRoles && !o.mariaDB}, err
}

// missingGrants returns the statements that would give an object's definer what it is known to lack.
func (o *ownership) missingGrants(object definedObject) (statements []string) {
	g := o.grants[object.definer]
	need := func(privilege string, t mysqldb.Table) {
		if !g.unknown && !granted(g.lines, privilege, t) {
			statements = append(statements, fmt.Sprintf("GRANT %s ON %s TO %s", privilege, t, object.definer))
		}
	}
	need("INSERT", mysqldb.Table{Database: o.source.database, Name: "tidings_change"})
	if object.isEmit() {
		need("SELECT", mysqldb.Table{Database: o.source.database, Name: "tidings_event_entity"})
	} else {
		need("TRIGGER", object.table)
	}
	return statements
}

// isAdministrator reports whether the user can make captureRole, grant to it and name it as a definer.
func (o *ownership) isAdministrator() bool {
	grantable := slices.DeleteFunc(slices.Clone(o.userGrants), func(line string) bool {
		return !strings.Contains(line, " WITH GRANT OPTION")
	})
	for _, privilege := range append([]string{"CREATE USER"}, rolePrivileges...) {
		if !granted(grantable, privilege, mysqldb.Table{}) {
			return false
		}
	}
	return slices.ContainsFunc([]string{"SUPER", "SET USER", "SET_USER_ID", "SET_ANY_DEFINER"}, func(privilege string) bool {
		return granted(o.userGrants, privilege, mysqldb.Table{})
	})
}

// checkDefiners reports each definer that fails the application's writes now, or would if it were dropped.
func (c *checker) checkDefiners(ctx context.Context, entities []source.Entity) error {
	o, err := c.ownership(ctx)
	if err != nil {
		return err
	}
	const handOver = "run tidings apply once with an administrator's URL, and capture will depend on no login"
	reported := map[string]bool{}
	report := func(severity source.Severity, fixable bool, format string, args ...any) {
		text := fmt.Sprintf(format, args...)
		if !reported[text] {
			reported[text] = true
			c.findings = append(c.findings, source.Finding{Severity: severity, Text: text, Uninstalled: fixable})
		}
	}
	for _, object := range o.objects {
		missingGrants := o.missingGrants(object)
		fixable := o.needsNewDefiner(object) || object.definer.isCaptureRole() && o.isAdministrator()
		switch {
		case o.grants[object.definer].dropped:
			report(source.Fault, fixable, "capture runs as %s, which has been dropped, so the application's writes fail; %s",
				object.definer, handOver)
		case len(missingGrants) > 0:
			for _, grant := range missingGrants {
				report(source.Fault, fixable, "capture runs as an account that lacks a privilege, so writes fail or are missed; run %s, "+
					"then tidings resync", grant)
			}
		case !object.definer.isDurable():
			report(source.Risk, false, "capture runs as %s, and the application's writes fail "+
				"if that account is dropped or loses TRIGGER; %s", object.definer, handOver)
		}
	}
	for _, e := range entities {
		for _, sqlName := range c.triggeredTables(e) {
			name, err := c.resolve(sqlName)
			if e.Events || err != nil || granted(o.userGrants, "TRIGGER", name) {
				continue
			}
			report(source.Risk, false, "without TRIGGER on %s, this user cannot see which account its triggers run as. "+
				"If this user made them, the application's writes to it fail; run GRANT TRIGGER ON %s TO %s", sqlName, name, o.user)
		}
	}
	return nil
}

// triggeredTables returns those of an entity's own and watched tables that have triggers.
func (s *Source) triggeredTables(e source.Entity) []string {
	switch {
	case !s.capturesLog():
		return e.Tables()
	case e.RVersion != "":
		return []string{e.Table}
	}
	return nil
}
