package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/schema"
)

// The schema's comment holds the format, and a digest of base.sql. Raise the format with any change
// that an older program must not undo.
const (
	captureFormat = 2
	schemaComment = "Change capture by tidings, format %d, version %s"
)

// step is one transaction of an installation. It locks at most one of the user's tables.
type step struct {
	table      string
	statements []string
	finding    source.Finding // what Check reports while the step is needed
	entities   []string       // those that the finding is about, if it does not name one itself
}

// installed describes the capture objects that the database has now.
type installed struct {
	role      string // the source's own
	version   string // the schema's comment
	permitted bool   // the role may use the tables
	owner     string // the hub that captures the database
	emit      string // the body of tidings.emit
	functions map[string]installedFunction
}

type installedFunction struct {
	Name, Body string
	Callers    []string // the roles that were granted EXECUTE
	Triggers   []installedTrigger
}

type installedTrigger struct {
	Name   string `json:"name"`
	Table  string `json:"table"`
	Entity string `json:"entity"` // its argument
	Fires  bool   `json:"fires"`  // on the table and on all its partitions
	Always bool   `json:"always"` // likewise
}

// inspect reads what is installed. It refuses an old server, a newer format and a database that another hub captures.
func (s *Source) inspect(ctx context.Context) (installed, error) {
	var (
		in     = installed{functions: map[string]installedFunction{}}
		server int
	)
	err := s.pool.QueryRow(ctx, `
		SELECT current_user::text, current_setting('server_version_num')::int,
			coalesce(obj_description(to_regnamespace('tidings'), 'pg_namespace'), ''),
			(SELECT count(*) = 12 FROM pg_class, unnest('{SELECT,INSERT,DELETE}'::text[]) privilege
			WHERE relnamespace = to_regnamespace('tidings') AND relname IN ('change', 'change_archive', 'hub', 'mark')
				AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, privilege)),
			coalesce((SELECT max(prosrc) FROM pg_proc WHERE pronamespace = to_regnamespace('tidings') AND proname = 'emit'), '')`,
	).Scan(&in.role, &server, &in.version, &in.permitted, &in.emit)
	if err != nil {
		return in, err
	}
	if server < 14_00_00 {
		return in, fmt.Errorf("the server is PostgreSQL %d; capture needs 14 or later", server/1_00_00)
	}
	var format int
	_, _ = fmt.Sscanf(in.version, schemaComment, &format, new(string)) // any other comment leaves it 0
	if format > captureFormat {
		return in, source.ErrTooNew
	}
	if in.permitted {
		if err := s.pool.QueryRow(ctx, `SELECT coalesce((SELECT name FROM tidings.hub), '')`).Scan(&in.owner); err != nil {
			return in, err
		}
	}
	if in.owner != "" && in.owner != s.options.Hub {
		return in, s.checkOwner(in.owner)
	}
	functions, err := queryAll[installedFunction](ctx, s.pool, `
		WITH state AS (
			SELECT tgfoid, tgname, bool_and(tgenabled IN ('O', 'A')) AS fires, bool_and(tgenabled = 'A') AS always,
				array_agg(tgrelid) FILTER (WHERE tgparentid = 0) AS tables,
				min(convert_from(rtrim(tgargs, decode('00', 'hex')), getdatabaseencoding())) FILTER (WHERE tgnargs = 1
					AND tgname ~ '^(zz_)?tidings_') AS entity
			FROM pg_trigger WHERE NOT tgisinternal OR tgparentid <> 0 GROUP BY 1, 2),
		triggers AS (
			SELECT tgfoid, json_agg(json_build_object('name', tgname, 'fires', fires, 'always', always, 'entity', entity,
				'table', format('%s.%I', relnamespace::regnamespace, relname))) AS list
			FROM state, unnest(tables) t(oid) JOIN pg_class USING (oid) GROUP BY 1)
		SELECT proname::text, prosrc, ARRAY(SELECT pg_get_userbyid(grantee)::text FROM aclexplode(proacl)), coalesce(list, '[]')
		FROM pg_proc p LEFT JOIN triggers ON tgfoid = p.oid
		WHERE pronamespace = to_regnamespace('tidings') AND prorettype = 'trigger'::regtype`)
	for _, f := range functions {
		in.functions[f.Name] = f
	}
	return in, err
}

// Plan implements source.Installer.
func (s *Source) Plan(ctx context.Context, entities []source.Entity) ([]string, error) {
	steps, err := s.steps(ctx, entities)
	var statements []string
	for _, st := range steps {
		statements = append(statements, st.statements...)
	}
	return statements, s.wrapError(err)
}

// steps plans an installation. It creates everything before it drops anything, so that no change is missed in between.
func (s *Source) steps(ctx context.Context, entities []source.Entity) ([]step, error) {
	own, leftovers, err := s.stepsByKind(ctx, entities)
	return append(own, leftovers...), err
}

// stepsByKind returns the steps for the source's kind of capture, and those that remove the other kind.
func (s *Source) stepsByKind(ctx context.Context, entities []source.Entity) (own, leftovers []step, err error) {
	in, err := s.inspect(ctx)
	if err != nil {
		return nil, nil, err
	}
	functions, err := s.wantedFunctions(ctx, entities, refuseEntity)
	if err != nil {
		return nil, nil, err
	}
	base, err := s.baseSteps(in)
	if err != nil {
		return nil, nil, err
	}
	emit, err := in.emitSteps(entities)
	if err != nil {
		return nil, nil, err
	}
	publish, unpublish, err := s.logSteps(ctx, in.role, entities, refuseEntity)
	own = slices.Concat(base, emit, publish, in.triggerSteps(functions))
	if s.readsLog() {
		return append(own, unpublish...), in.dropSteps(functions), err
	}
	return append(own, in.dropSteps(functions)...), unpublish, err
}

// baseSteps creates or updates schema tidings, and records this hub as its owner.
func (s *Source) baseSteps(in installed) ([]step, error) {
	script, err := schema.Postgres.ReadFile("postgres/base.sql")
	if err != nil {
		return nil, err
	}
	var statements []string
	if version := fmt.Sprintf(schemaComment, captureFormat, digest(string(script))); in.version != version || !in.permitted {
		statements = append(strings.Split(strings.TrimSuffix(string(script), ";\n"), ";\n\n"),
			"COMMENT ON SCHEMA tidings IS "+pgdb.Literal(version),
			"GRANT USAGE ON SCHEMA tidings TO "+identifier(in.role),
			"GRANT SELECT, INSERT, DELETE ON tidings.change, tidings.change_archive, tidings.hub, tidings.mark TO "+identifier(in.role),
			"GRANT UPDATE ON tidings.hub TO "+identifier(in.role),
			"GRANT EXECUTE ON FUNCTION tidings.lineage, tidings.changes, tidings.accepts, tidings.partitions TO "+identifier(in.role))
	}
	if in.owner == "" {
		statements = append(statements,
			"INSERT INTO tidings.hub (name, lineage) VALUES ("+pgdb.Literal(s.options.Hub)+", tidings.lineage()) ON CONFLICT DO NOTHING")
	}
	if len(statements) == 0 {
		return nil, nil
	}
	return []step{{statements: statements, finding: source.Finding{
		Severity: source.Fault, Text: "schema tidings is missing, out of date or closed to role " + in.role + "; run tidings apply",
	}}}, nil
}

// triggerSteps creates the trigger functions and triggers that are missing, outdated or disabled.
func (in installed) triggerSteps(functions []triggerFunction) (steps []step) {
	for _, fn := range functions {
		f := in.functions[fn.name]
		st := step{finding: source.Finding{Entity: fn.entity, Severity: source.Drift}}
		if f.Body != fn.body {
			st.statements = fn.createFunction()
			st.finding.Text = "the trigger function for table " + fn.table.name + " is out of date; run tidings apply"
		}
		// Creating a partition copies the trigger to it, which takes EXECUTE on the function.
		if fn.table.partitioned && !slices.Contains(f.Callers, fn.table.owner) {
			grant := fmt.Sprintf("GRANT EXECUTE ON FUNCTION tidings.%s() TO %s", fn.name, identifier(fn.table.owner))
			st.statements = append(st.statements, grant)
			st.finding.Text = "the owner of table " + fn.table.name + " may be unable to add partitions; run tidings apply"
		}
		var missing []string
		for _, t := range fn.triggers {
			inPlace := slices.ContainsFunc(f.Triggers, func(found installedTrigger) bool {
				return found.Name == t.name && found.Table == fn.table.name && found.Fires && (found.Always || !t.always)
			})
			if !inPlace {
				st.statements = append(st.statements, fn.createTrigger(t)...)
				missing = append(missing, t.name)
			}
		}
		if len(missing) > 0 {
			st.table = fn.table.name
			st.finding.Severity = source.Fault
			st.finding.Text = fmt.Sprintf("on table %s, trigger %s is missing, disabled or no longer ENABLE ALWAYS; "+
				"run tidings apply", fn.table.name, strings.Join(missing, ", "))
		}
		if len(st.statements) > 0 {
			steps = append(steps, st)
		}
	}
	return steps
}

// dropSteps drops the functions that are no longer wanted, and the triggers that a renamed table took along.
func (in installed) dropSteps(functions []triggerFunction) (steps []step) {
	for _, name := range slices.Sorted(maps.Keys(in.functions)) {
		f := in.functions[name]
		at := slices.IndexFunc(functions, func(fn triggerFunction) bool { return fn.name == name })
		if at < 0 {
			st := step{statements: []string{"DROP FUNCTION IF EXISTS tidings." + identifier(name) + "() CASCADE"}}
			if len(f.Triggers) > 0 {
				st.table = f.Triggers[0].Table
			}
			steps = append(steps, st)
			continue
		}
		for _, t := range f.Triggers {
			if t.Table != functions[at].table.name {
				drop := "DROP TRIGGER IF EXISTS " + identifier(t.Name) + " ON " + t.Table
				steps = append(steps, step{table: t.Table, statements: []string{drop}})
			}
		}
	}
	return steps
}
