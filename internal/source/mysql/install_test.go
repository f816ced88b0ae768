package mysql_test

import (
	"fmt"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/mysql"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// user makes an account with the given grants, and returns its URL.
func (r *rig) user(role string, grants ...string) config.URL {
	name, password := role+"_"+r.Name, "p@ss/word"
	r.Exec(fmt.Sprintf("CREATE USER %s@'127.0.0.1' IDENTIFIED BY '%s'", name, password))
	for _, grant := range grants {
		r.Exec(fmt.Sprintf("GRANT %s TO %s@'127.0.0.1'", grant, name))
	}
	u, err := url.Parse(string(r.URL))
	require.NoError(r.t, err)
	u.User = url.UserPassword(name, password)
	return config.URL(u.String())
}

const families = `CREATE TABLE form (id INT PRIMARY KEY);
	CREATE TABLE kid (id INT PRIMARY KEY, form INT, rversion BIGINT, doc JSON,
		CONSTRAINT kid_form FOREIGN KEY (form) REFERENCES form (id) ON DELETE CASCADE ON UPDATE CASCADE);
	INSERT INTO form VALUES (1), (2);`

var kid = config.Entity{Name: "kid", Table: "kid", RVersion: "rversion", Content: []string{"form"}}

// live takes one write through all that a running hub does.
func (r *rig) live() {
	ctx, e := r.t.Context(), r.entities[0]
	assert.Empty(r.t, r.findings(source.Fault)+r.findings(source.Drift))
	r.Exec("INSERT INTO kid VALUES (10, 1, 9000000000, '[]')")
	backlog, err := r.source.Backlog(ctx, r.position, 5)
	require.NoError(r.t, err)
	assert.Equal(r.t, 1, backlog.Changes)
	assert.Equal(r.t, []string{"10|1|9000000000|[]"}, r.load())
	require.NoError(r.t, r.source.MarkNotified(ctx, 1, r.position))
	_, err = r.source.Acknowledge(ctx, e, []source.Receipt{{Key: wire.Key{"10"}, RVersion: 9000000000}})
	require.NoError(r.t, err)
	assert.Equal(r.t, "9000000001", r.Text("SELECT rversion FROM kid"))
	moved, err := r.source.Archive(ctx, time.Now().Add(time.Hour), 5)
	require.NoError(r.t, err)
	traces, err := r.source.History(ctx, e, wire.Key{"10"}, 5)
	require.NoError(r.t, err)
	deleted, err := r.source.Prune(ctx, time.Now().Add(time.Hour), 5)
	require.NoError(r.t, err)
	assert.Equal(r.t, []int{1, 1, 1}, []int{moved, len(traces), deleted})
}

func onOwnTables(privileges string) []string {
	return []string{privileges + " ON tidings_change", privileges + " ON tidings_change_archive", privileges + " ON tidings_capture"}
}

func TestLeastPrivileges(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(families)
		r.connect(r.user("hub",
			append(onOwnTables("CREATE, DROP, SELECT, INSERT, UPDATE, DELETE"), "SELECT, TRIGGER, UPDATE (rversion) ON kid")...))
		r.describe(kid)
		if !r.isMariaDB() {
			require.ErrorContains(t, r.source.Install(t.Context(), r.entities), "log_bin_trust_function_creators")
			r.Exec("SET GLOBAL log_bin_trust_function_creators = 1")
			defer r.Exec("SET GLOBAL log_bin_trust_function_creators = 0")
		}
		r.install(kid)
		assert.Regexp(t, "cannot capture the cascades .*`form`; grant SELECT and TRIGGER", r.findings(source.Risk))
		r.live()
		require.NoError(t, r.source.Uninstall(t.Context()))
		assert.Equal(t, "form\nkid", r.Text("SHOW TABLES"))
		assert.Empty(t, r.Text("SHOW TRIGGERS"))
	})
}

func TestAdministratorRunsThePlan(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(families)
		r.connect(r.user("early", "SELECT ON kid"))
		r.describe(kid)
		require.ErrorContains(t, r.source.Install(t.Context(), r.entities), "tidings plan")
		plan, err := r.source.Plan(t.Context(), r.entities)
		require.NoError(t, err)
		r.Exec("SET NAMES latin1, sql_mode = 'ANSI';" + strings.Join(plan, ";\n"))

		r.connect(r.user("reader", append(onOwnTables("SELECT"), "SELECT ON kid")...))
		faults := r.findings(source.Fault)
		assert.Equal(t, 6, strings.Count(faults, "grant that privilege"), faults)

		r.connect(r.user("hub", append(onOwnTables("SELECT, INSERT, UPDATE, DELETE"), "SELECT, UPDATE (rversion) ON kid")...))
		r.install(kid)
		assert.Regexp(t, "cannot capture the cascades .*`form`; grant SELECT and TRIGGER", r.findings(source.Risk))
		r.live()

		require.Error(t, r.source.Uninstall(t.Context()))
		trigger, _, _ := strings.Cut(r.Text("SHOW TRIGGERS"), "|")
		r.Exec("DROP TRIGGER " + trigger)
		assert.Contains(t, r.findings(source.Fault), trigger)
	})
}

func TestApplicationNeedsNoRightOnTheWorkTable(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(families)
		r.install(kid)
		clerk, err := mysqldb.Open(r.user("clerk", "INSERT ON kid"))
		require.NoError(t, err)
		defer func() { _ = clerk.Close() }()
		_, err = clerk.ExecContext(t.Context(), "INSERT INTO kid (id) VALUES (1)")
		require.NoError(t, err)
		assert.Equal(t, []string{"1 1"}, r.changes())
	})
}

func TestTruncateIsARiskWhereStorageIsHidden(t *testing.T) {
	t.Parallel()
	r := newRig(t, servers["MariaDB"](t))
	r.Exec(families + "CREATE TABLE duty (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2")
	r.install(config.Entity{Name: "kid", Table: "kid", Columns: []string{"form"}}, whole("duty"), whole("form"))
	assert.Empty(t, r.findings(source.Risk))

	r.connect(r.user("hub", "ALL ON "+r.Name+".*"))
	risks := r.findings(source.Risk)
	assert.Regexp(t, "TRUNCATE of `kid` or `duty` goes .*PROCESS privilege", risks)
	assert.Regexp(t, "duty: .*partition.*PROCESS privilege", risks)
}

func TestSchemaChangeFailsNoWrite(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE staff (id INT PRIMARY KEY, tel TEXT, fax TEXT, rversion BIGINT); INSERT INTO staff VALUES (1, '5', '6', 2)")
		r.install(config.Entity{Name: "staff", Table: "staff", Critical: []string{"tel"}, RVersion: "rversion"})
		r.Exec("ALTER TABLE staff DROP fax; UPDATE staff SET tel = '6'")
		assert.Equal(t, []string{"4 1"}, r.changes())
		assert.Contains(t, r.findings(source.Fault), `"fax"`)

		r.Exec("ALTER TABLE staff RENAME COLUMN tel TO mobile; UPDATE staff SET mobile = '7'")
		assert.Equal(t, []string{"3 "}, r.changes(), "a trigger that cannot read its row asks for the whole entity")
		r.Exec("ALTER TABLE staff DROP rversion, RENAME COLUMN id TO no; INSERT INTO staff VALUES (2, '8'); " +
			"UPDATE staff SET mobile = '9' WHERE no = 2; DELETE FROM staff WHERE no = 1")
		assert.Equal(t, []string{"3 ", "3 ", "3 "}, r.changes())

		r.install(whole("staff"))
		assert.Equal(t, []string{"2|9"}, r.load())
		assert.Empty(t, r.findings(source.Fault))
	})
}

func TestReplacingTriggersLeavesNoHole(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY)")
		r.install(whole("seat"))
		var writer errgroup.Group
		session, stop, written := r.Session(), make(chan struct{}), 0
		writer.Go(func() error {
			for ; ; written++ {
				if err := session.Try("INSERT INTO seat VALUES (" + strconv.Itoa(written) + ")"); err != nil {
					return err
				}
				select {
				case <-stop:
					return nil
				default:
				}
			}
		})
		for code := 1; code <= 5; code++ {
			r.install(config.Entity{Name: "seat", Table: "seat", Code: code})
		}
		close(stop)
		require.NoError(t, writer.Wait())
		assert.Equal(t, strconv.Itoa(written+1), r.Text("SELECT COUNT(DISTINCT cid) FROM tidings_change"))
		assert.Equal(t, "3", r.Text("SELECT COUNT(*) FROM information_schema.triggers WHERE trigger_schema = DATABASE()"))
	})
}

func TestTriggersReturnToASwappedTable(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE seat (id INT PRIMARY KEY); CREATE TABLE fresh LIKE seat")
		r.install(whole("seat"))
		r.Exec("RENAME TABLE seat TO old, fresh TO seat")
		assert.Contains(t, r.findings(source.Fault), "missing")
		r.install(whole("seat"))
		r.Exec("INSERT INTO old VALUES (1); INSERT INTO seat VALUES (2)")
		assert.Equal(t, []string{"1 2"}, r.changes())
	})
}

func TestTableInAnotherHubsDatabase(t *testing.T) {
	t.Parallel()
	for name, database := range servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			home, away := newRig(t, database(t)), newRig(t, database(t))
			away.Exec("CREATE TABLE `se``at?` (`i'd` INT PRIMARY KEY)")
			away.install(config.Entity{Name: "seat", Table: "`se``at?`"})
			home.install(config.Entity{Name: "seat", Table: away.Name + ".`se``at?`", Content: []string{"i'd"}})
			away.Exec("INSERT INTO `se``at?` VALUES (1)")
			assert.Equal(t, []string{"1 1"}, home.changes())
			assert.Equal(t, []string{"1"}, home.load())
			require.NoError(t, home.source.Uninstall(t.Context()))
			away.Exec("INSERT INTO `se``at?` VALUES (2)")
			assert.Equal(t, []string{"1 1", "1 2"}, away.changes())
		})
	}
}

func TestWhatCannotBeCapturedIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE plain (id INT PRIMARY KEY) ENGINE = MyISAM; CREATE TABLE seat (id INT PRIMARY KEY, v TINYINT); " +
			"CREATE VIEW seen AS SELECT id FROM seat")
		for want, def := range map[string]config.Entity{
			"ENGINE = InnoDB":     whole("plain"),
			"is a view":           whole("seen"),
			"not a table's name":  whole("seat; DO 1"),
			"BIGINT":              {Table: "seat", RVersion: "v"},
			"select it unchanged": {Table: "seat", Query: "SELECT CONCAT(id) id FROM seat"},
		} {
			_, err := r.source.Describe(t.Context(), def)
			var broken *source.BrokenError
			require.ErrorAs(t, err, &broken)
			assert.Contains(t, broken.Reason, want)
		}
	})
}

func TestScriptRunsInTheCommandLineClient(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MariaDB(t))
	r.Exec(families)
	r.describe(kid)
	plan, err := r.source.Plan(t.Context(), r.entities)
	require.NoError(t, err)
	u, err := url.Parse(string(r.URL))
	require.NoError(t, err)
	client := exec.CommandContext(t.Context(), "mariadb", "--no-defaults", "-uroot", "-h"+u.Hostname(), "-P"+u.Port(), r.Name)
	client.Stdin = strings.NewReader(new(mysql.Source).Script(plan))
	output, err := client.CombinedOutput()
	require.NoError(t, err, "%s", output)
	plan, err = r.source.Plan(t.Context(), r.entities)
	require.NoError(t, err)
	assert.Empty(t, plan)
}
