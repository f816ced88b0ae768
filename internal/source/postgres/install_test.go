package postgres

import (
	"context"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// example returns the nth SQL example of the manual.
func example(t *testing.T, n int) string {
	manual, err := os.ReadFile("../../../docs/postgres.md")
	require.NoError(t, err)
	return regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(string(manual), -1)[n][1]
}

// documented makes a table student, runs the nth SQL example of the manual, and connects the rig as
// the role that it sets up. Roles belong to the cluster, so each name gets the database's as a prefix.
func documented(t *testing.T, n int) (r *sourcetest.Rig, names *strings.Replacer) {
	r = newRig(t)
	names = strings.NewReplacer("tidings_hub", r.DB.Name+"_hub", "school_owner", r.DB.Name+"_owner", "school_db", r.DB.Name, "clerk",
		r.DB.Name+"_clerk")
	r.DB.Exec(names.Replace(`CREATE ROLE school_owner; CREATE ROLE clerk; CREATE SCHEMA school AUTHORIZATION school_owner;
		GRANT USAGE ON SCHEMA school TO clerk; SET ROLE school_owner;
		CREATE TABLE school.student (id int PRIMARY KEY, name text, rversion bigint) PARTITION BY RANGE (id);
		GRANT INSERT ON school.student TO clerk`))
	r.DB.Exec(names.Replace(example(t, n)))
	address, err := url.Parse(string(r.DB.URL))
	require.NoError(t, err)
	address.User = url.UserPassword(names.Replace("tidings_hub"), "...")
	r.Source = r.Open(source.Options{URL: config.URL(address.String()), Hub: "edu"})
	r.Describe(config.Entity{Name: "student", Table: "school.student", RVersion: "rversion"})
	return r, names
}

func requireWorking(t *testing.T, r *sourcetest.Rig, names *strings.Replacer) {
	r.Apply(r.Entities[0].Entity)
	assert.Empty(t, r.Findings(source.Fault, source.Drift))
	r.DB.Exec(names.Replace("SET ROLE school_owner; CREATE TABLE school.everyone PARTITION OF school.student DEFAULT"))
	clerk := r.DB.Session()
	clerk.Exec(names.Replace("SET ROLE clerk; SET search_path = ''; INSERT INTO school.student VALUES (1, 'an', 4000000000)"))
	assert.ErrorContains(t, clerk.Try("SELECT FROM tidings.change"), "permission denied")

	assert.Equal(t, 1, r.Backlog())
	assert.Equal(t, []string{"1|an|4000000000"}, r.Live("student"))
	_, err := r.Source.Acknowledge(t.Context(), r.Entities[0], []source.Receipt{{Key: wire.Key{"1"}, RVersion: 4000000000}})
	require.NoError(t, err)
	assert.Equal(t, []string{"1|an|4000000001"}, r.Load("student"))
	r.Notify()
	assert.Equal(t, 1, r.Archive())
	traces, err := r.Source.History(t.Context(), r.Entities[0], wire.Key{"1"}, 9)
	require.NoError(t, err)
	assert.Len(t, traces, 1)
}

func TestPrivilegesOfARoleThatInstalls(t *testing.T) {
	t.Parallel()
	r, names := documented(t, 0)
	requireWorking(t, r, names)
	require.NoError(t, r.Source.Uninstall(t.Context()))
	assert.Equal(t, "NULL|0", r.DB.Text("SELECT to_regnamespace('tidings'), count(*) FROM pg_trigger"))
}

func TestPrivilegesOfARoleThatOnlyRuns(t *testing.T) {
	t.Parallel()
	r, names := documented(t, 1)
	assert.ErrorContains(t, r.Source.Install(t.Context(), r.Entities), "administrator")
	r.DB.Exec(strings.Join(r.Plan(), ";\n"))
	requireWorking(t, r, names)
	assert.ErrorContains(t, r.Source.Uninstall(t.Context()), "the role that installed capture")

	r.DB.Exec(names.Replace("REVOKE UPDATE ON school.student FROM tidings_hub"))
	assert.Contains(t, r.Findings(source.Fault), "GRANT UPDATE (rversion)")
	r.DB.Exec("ALTER TABLE school.student ENABLE ROW LEVEL SECURITY")
	assert.Contains(t, r.Findings(source.Fault), "BYPASSRLS")
	r.Peek(func(snap source.Snapshot) {
		_, err := r.Read(snap, "student", wire.Key{"1"})
		r.RequireBroken(err, "row-level security")
	})
}

func TestInstallLetsWritersPass(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY)")
	r.Describe(config.Entity{Name: "seat"})
	long, app := r.DB.Session(), r.DB.Session()
	long.Exec("BEGIN; INSERT INTO seat VALUES (1)")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- r.Source.Install(ctx, r.Entities) }()
	testenv.Until(t, "Install waits for the table", func() bool {
		return app.Text("SELECT count(*) FROM pg_locks WHERE relation = 'seat'::regclass AND NOT granted") != "0"
	})
	app.Exec("SET lock_timeout = '20s'; INSERT INTO seat VALUES (2)")
	long.Exec("COMMIT")
	require.NoError(t, <-done)
	assert.Empty(t, r.Plan())
}

func TestCheckAndApplyMendTriggers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Seat()
	for _, damage := range []string{
		"ALTER TABLE seat DISABLE TRIGGER USER",
		"ALTER TABLE seat ENABLE TRIGGER USER",
		"ALTER TABLE seat RENAME TO former; CREATE TABLE seat (LIKE former INCLUDING ALL)",
		"DROP TABLE seat; CREATE TABLE seat (LIKE former INCLUDING ALL)",
	} {
		r.DB.Exec(damage)
		assert.Contains(t, r.Findings(source.Fault), "on table public.seat, trigger", damage)
		r.Apply(config.Entity{Name: "seat"})
		assert.Empty(t, r.Findings(source.Fault, source.Drift, source.Risk), damage)
	}
	r.DB.Exec("INSERT INTO former VALUES (1); INSERT INTO seat VALUES (2)")
	assert.Equal(t, []string{"insert seat 2"}, r.Changes())
}

func TestCheckNamesRisks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE TABLE heap (n int)")
	r.Apply(config.Entity{Name: "heap", Key: []string{"n"}})
	risks := r.Findings(source.Risk)
	for _, mention := range []string{"NULL in the key", "no index"} {
		assert.Contains(t, risks, mention)
	}
}

func TestCheckFindsUnwatchedTablesBehindViews(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec(`CREATE TABLE seat (id int PRIMARY KEY) PARTITION BY HASH (id);
		CREATE TABLE seat0 PARTITION OF seat FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE TABLE room (n int); CREATE VIEW rooms AS TABLE room; CREATE MATERIALIZED VIEW total AS SELECT 1 m`)
	r.Apply(config.Entity{Name: "seat", Query: "SELECT * FROM seat, rooms, total"})
	assert.Equal(t, `seat: the query reads table room, whose changes refresh no record; add it to "watch", or set "resync"
seat: the query reads total, which cannot be watched; set "resync"
`, r.Findings(source.Risk))
}

// A role named tidings has that schema first on its path, by way of "$user".
func TestOwnTablesHideNoneOfTheApplications(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE TABLE mark (id int PRIMARY KEY, score int); " +
		"ALTER DATABASE " + identifier(r.DB.Name) + " SET search_path = tidings, public")
	r.Apply(config.Entity{Name: "mark"})
	r.DB.Exec("INSERT INTO public.mark VALUES (7, 95)")
	assert.Equal(t, []string{"7|95"}, r.Live("mark"))
	assert.Empty(t, r.Findings(source.Fault, source.Drift))
}
