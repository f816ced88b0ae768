//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const installed = `SELECT nspname FROM pg_namespace WHERE nspname LIKE 'tidings%'
	UNION ALL SELECT tgname FROM pg_trigger WHERE NOT tgisinternal`

func TestBadUsageExitsWithTwo(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable, seatHub+seatCopy)
	fails(t, p.Run("run"), 1, "tidings apply")
	fails(t, p.Run("status"), 1, "tidings apply")
	p.Must("apply")
	for command, remedy := range map[string]string{
		"stauts":                "status",
		"status --yaml":         "tidings status --help",
		"status -c absent.yaml": "absent.yaml",
		"replay":                "tidings replay --help",
		"trace seat":            "tidings trace --help",
		"parked":                "parked list",
		"wait --timeout soon":   "--timeout",
		"wait nobody":           "nobody",
		"verify nobody":         "nobody",
		"run --only nobody":     "nobody",
		"resync nothing":        "nothing",
		"tail nothing":          "nothing",
	} {
		t.Run(command, func(t *testing.T) { fails(t, p.In(t).Run(strings.Fields(command)...), 2, remedy) })
	}
	for _, command := range []string{"archive", "resync", "verify", "replay 1", "wait --timeout 300ms"} {
		t.Run(command+" without a process", func(t *testing.T) { fails(t, p.In(t).Run(strings.Fields(command)...), 1, "tidings run") })
	}
}

func TestABadConfigIsLocatedBeforeAnythingIsInstalled(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable+`CREATE TABLE heap (n int)`, "")
	const hub = "hub:\n  name: bad\n  source: ${SOURCE}\n  entities:\n    seat: {table: seat}\n"
	const rule = hub + "subscribers:\n  copy:\n    target: ${TARGET}\n    rules:\n      - "
	for name, c := range map[string]struct {
		config string
		texts  []string
	}{
		"an unknown key":    {hub + "  entitys: {}", []string{"tidings.yaml:6", "entitys", "entities"}},
		"broken YAML":       {hub + "\tx: 1", []string{"tidings.yaml:", "spaces"}},
		"an unset variable": {hub + "store: ${NEVER_SET_ANYWHERE}", []string{"tidings.yaml:6", "NEVER_SET_ANYWHERE"}},
		"an unknown zone":   {hub + "  archive: {zone: Mars/Olympus}", []string{"tidings.yaml:6", "hub.archive.zone"}},
		"Oracle": {strings.Replace(hub, "${SOURCE}", "oracle://scott:tiger@127.0.0.1/orcl", 1),
			[]string{"tidings.yaml:3", "not supported"}},
		"a missing table":       {hub + "    ghost: {table: ghost}", []string{"tidings.yaml:6", "ghost"}},
		"a table without a key": {hub + "    heap: {table: heap}", []string{"tidings.yaml:6", "heap", "primary key"}},
		"a query that is not SQL": {hub + "    q: {table: seat, key: [id], query: SELECT id FORM seat}",
			[]string{"tidings.yaml:6", "entities.q"}},
		"a query without its key": {hub + "    q: {table: seat, key: [id], query: SELECT who FROM seat}", []string{"entities.q", "id"}},
		"a query without its scope": {hub + "    q: {table: seat, key: [id], scope: [who], query: SELECT id FROM seat}",
			[]string{"entities.q", "who"}},
		"an unknown source column": {rule + "{entity: seat, columns: {id: id, who: whom}}", []string{"tidings.yaml:10", "whom"}},
		"an unknown target column": {rule + "{entity: seat, columns: {id: id, whom: who}}", []string{"tidings.yaml:10", "whom"}},
		"a missing target table":   {rule + "{entity: seat, table: bench}", []string{"tidings.yaml:10", "bench", "create"}},
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, os.WriteFile(p.Path, []byte(c.config+"\nmqtt: {url: '"+string(p.Broker)+"'}"), 0o600))
			r := p.In(t).Run("apply")
			fails(t, r, 2, c.texts...)
			require.NotContains(t, r.Output(), "tiger")
		})
	}

	p.Rewrite(hub + "    heap: {table: heap}\n    ghost: {table: ghost}\n" +
		"subscribers: {copy: {target: '${TARGET}', rules: [{entity: seat, table: bench}]}}")
	fails(t, p.Run("check"), 1, "heap", "ghost", "bench")
	require.Empty(t, p.source.Text(installed)+p.target.Text(installed))
}

func TestASourceInAnotherEncodingNeedsItsOwnStore(t *testing.T) {
	t.Parallel()
	target := testenv.Postgres(t)
	name := target.Name + "_legacy"
	target.Exec("CREATE DATABASE " + name + " ENCODING 'EUC_CN' LOCALE 'C' TEMPLATE template0")
	url := strings.Replace(string(target.URL), "/"+target.Name, "/"+name, 1)
	legacy, err := pgconn.Connect(t.Context(), url)
	require.NoError(t, err)
	require.NoError(t, legacy.Exec(t.Context(), "SET NAMES 'UTF8'").Close())
	require.NoError(t, legacy.Exec(t.Context(), seatTable+"INSERT INTO seat VALUES (1, '林一')").Close())
	require.NoError(t, legacy.Close(t.Context()))
	target.Exec(seatTable)

	s := testsite.New(t, seatHub+seatCopy, testsite.Var("SOURCE", url), testsite.Var("TARGET", target.URL))
	fails(t, s.Run("check"), 1, "EUC_CN", `set "store"`)
	fails(t, s.Run("apply"), 2, "EUC_CN", `set "store"`)
	s.Rewrite("store: ${TARGET}" + seatHub + seatCopy)
	s.Up()
	s.Wait()
	require.Equal(t, "1|林一", target.Text(seats))
}

func TestPlanApplyExportAndUninstall(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable, seatHub+seatCopy)
	p.source.Exec(`INSERT INTO seat SELECT n, 'planned' FROM generate_series(1, 400) n; ANALYZE seat`)
	p.Must("check")
	mentions(t, p.Must("plan"), "TRIGGER", "tidings_store", "a copy of the published records", "400 records")
	require.Empty(t, p.source.Text(installed)+p.target.Text(installed))

	open := p.source.Session()
	open.Exec(`BEGIN; UPDATE seat SET who = 'before the triggers' WHERE id = 400`)
	applying := p.Spawn("apply")
	eventually(t, p.source, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`, "1")
	p.source.Exec(`UPDATE seat SET who = 'not kept waiting' WHERE id = 399`)
	open.Exec(`COMMIT`)
	require.Zero(t, applying.Exit().Code)

	process := p.Start()
	mentions(t, p.Must("apply"), "Nothing to do")
	p.Wait()
	p.mirrors("seat")
	fails(t, p.Run("run"), 1, p.Address, "--listen")
	exported := p.Must("export")
	mentions(t, exported, "Revision 1", p.Hub, "entity: seat")
	require.NotContains(t, exported, token)

	process.Stop()
	require.Empty(t, p.Status().Processes)
	p.Must("uninstall")
	require.Empty(t, p.source.Text(installed))
	p.mirrors("seat")

	// The target's cursor now belongs to a history that is gone.
	p.source.Exec(`DELETE FROM seat WHERE id > 1; INSERT INTO seat VALUES (2, 'meanwhile')`)
	p.Up()
	p.Wait()
	p.holds(seats, "1|planned", "2|meanwhile")
}

func TestAnApplyThatIsOvertakenPlansAgain(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable, seatHub)
	p.Must("apply")
	p.Rewrite(seatHub + seatCopy)
	holder := p.source.Session()
	holder.Exec(`BEGIN; SELECT pg_advisory_xact_lock(hashtextextended('tidings revise ' || name, 0)) FROM tidings_store.site`)
	first, second := p.Spawn("apply"), p.Spawn("apply")
	eventually(t, p.source, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'`, "2")
	holder.Exec(`COMMIT`)
	for _, apply := range []*testsite.Process{first, second} {
		result := apply.Exit()
		require.Zero(t, result.Code, result.Output())
	}
	require.Equal(t, "2", p.source.Text(`SELECT revision FROM tidings_store.site`))
}

func TestAfterTheAdministratorsScriptsNoDDLRightIsNeeded(t *testing.T) {
	t.Parallel()
	source, target, store := testenv.Postgres(t), testenv.Postgres(t), testenv.Postgres(t)
	role := "limited_" + source.Name
	source.Exec(fmt.Sprintf(seatTable+`CREATE ROLE %[1]s LOGIN; GRANT SELECT ON seat TO %[1]s;
		CREATE ROLE %[1]s_app; GRANT INSERT ON seat TO %[1]s_app`, role))
	target.Exec(seatTable + `GRANT SELECT, INSERT, UPDATE, DELETE ON seat TO ` + role)
	as := func(db *testenv.DB) string {
		_, address, _ := strings.Cut(string(db.URL), "@")
		return "postgres://" + role + "@" + address
	}
	p := pair{testsite.New(t, seatHub+seatCopy+"store: ${STORE}",
		testsite.Var("SOURCE", as(source)), testsite.Var("TARGET", as(target)), testsite.Var("STORE", store.URL)), source, target, t}
	fails(t, p.Run("apply"), 1, "permission denied")

	folder := t.TempDir()
	p.Must("plan", "--scripts", folder)
	for name, db := range map[string]*testenv.DB{"source.sql": source, "target-copy.sql": target} {
		script, err := os.ReadFile(filepath.Join(folder, name))
		require.NoError(t, err)
		db.Exec(string(script))
	}
	p.Up()
	p.sync(`SET ROLE ` + role + `_app; SET search_path = ''; INSERT INTO public.seat VALUES (1, 'unprivileged')`)
	p.holds(seats, "1|unprivileged")
	require.Error(t, source.Try(`SET ROLE `+role+`_app; TABLE tidings.change`))
	for _, command := range []string{"check", "archive", "verify"} {
		p.Must(command)
	}
}
