package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// inTurn runs a test that changes what a whole server shares. The parallel tests wait until it has ended.
func inTurn(t *testing.T, test func(*testing.T, *rig)) {
	for name, database := range servers {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, database(t))
			trusted := r.Text("SELECT @@log_bin_trust_function_creators + 0")
			r.Exec("SET GLOBAL log_bin_trust_function_creators = 1")
			defer r.Exec("SET GLOBAL log_bin_trust_function_creators = " + trusted)
			test(t, r)
		})
	}
}

func (r *rig) account(role string) string { return role + "_" + r.Name + "@'127.0.0.1'" }

func (r *rig) administrator(role string) config.URL {
	url := r.user(role)
	r.Exec("GRANT ALL ON *.* TO " + r.account(role) + " WITH GRANT OPTION")
	return url
}

func TestWritesOutliveTheAccountThatApplied(t *testing.T) {
	inTurn(t, func(t *testing.T, r *rig) {
		r.Exec(families)
		r.connect(r.user("hub", "ALL ON "+r.Name+".*"))
		r.install(kid, notice)
		assert.Regexp(t, "capture runs as `hub_.*administrator's URL", r.findings(source.Risk))
		clerk, err := mysqldb.Open(r.user("clerk", "INSERT, UPDATE ON kid", "EXECUTE ON FUNCTION tidings_emit"))
		require.NoError(t, err)
		defer func() { _ = clerk.Close() }()
		write := func(id int) {
			t.Helper()
			_, err := clerk.ExecContext(t.Context(), "INSERT INTO kid (id) VALUES (?)", id)
			require.NoError(t, err)
			var event string
			require.NoError(t, clerk.QueryRowContext(t.Context(), emitNotice).Scan(&event))
			assert.Equal(t, []string{fmt.Sprint("1 ", id), "1 " + event}, r.changes())
		}

		r.connect(r.administrator("alice"))
		r.install(kid, notice)
		r.connect(r.administrator("bob"))
		r.Exec("DROP USER " + r.account("hub") + ", " + r.account("alice"))
		write(1)
		assert.Empty(t, r.findings(source.Fault))
		assert.NotContains(t, r.findings(source.Risk), "runs as")
		plan, err := r.source.Plan(t.Context(), r.entities)
		require.NoError(t, err)
		assert.Empty(t, plan)
		r.Exec("RENAME TABLE kid TO child; UPDATE child SET form = 1; RENAME TABLE child TO kid")
		assert.Equal(t, []string{"3 1"}, r.changes())

		r.moveTriggersAsPercona("kid", "kid")
		write(4)
		assert.Empty(t, r.findings(source.Fault))

		r.Exec("DROP ROLE tidings_capture; DROP USER IF EXISTS tidings_capture@'%'")
		assert.Contains(t, r.findings(source.Fault), "has been dropped")
		r.install(kid, notice)
		write(2)

		other := newRig(t, servers[strings.Split(t.Name(), "/")[1]](t))
		other.Exec(families)
		other.connect(other.administrator("carol"))
		other.install(kid)
		require.NoError(t, other.source.Uninstall(t.Context()))
		write(3)
		require.NoError(t, r.source.Uninstall(t.Context()))
		assert.Empty(t, r.Text("SELECT user FROM mysql.user WHERE user = 'tidings_capture'"))
	})
}

func TestCheckNamesWhatTheDefinerHasLost(t *testing.T) {
	inTurn(t, func(t *testing.T, r *rig) {
		r.Exec(families)
		hub, everything := r.account("hub"), " ON "+r.Name+".* "
		url := r.user("hub", "ALL"+everything)
		check := func(as config.URL, severity source.Severity) string {
			r.connect(as) // a session keeps the privileges that it had on its database
			return r.findings(severity)
		}
		r.connect(url)
		r.install(kid)

		r.Exec("ALTER USER " + hub + " ACCOUNT LOCK; INSERT INTO kid (id) VALUES (1); ALTER USER " + hub + " ACCOUNT UNLOCK")
		assert.Equal(t, []string{"1 1"}, r.changes())

		r.Exec("REVOKE INSERT, UPDATE, DELETE" + everything + "FROM " + hub)
		r.Exec("INSERT INTO kid (id) VALUES (2); UPDATE kid SET form = 1; DELETE FROM kid")
		assert.Regexp(t, "GRANT INSERT ON .*tidings_change.*resync", check(url, source.Fault))

		r.Exec("GRANT ALL" + everything + "TO " + hub + "; REVOKE TRIGGER" + everything + "FROM " + hub)
		assert.Regexp(t, "GRANT TRIGGER ON .*kid", check(url, source.Risk))
		assert.Regexp(t, "GRANT TRIGGER ON .*kid", check(r.URL, source.Fault))

		r.Exec("DROP USER " + hub)
		assert.Regexp(t, "`hub_.*has been dropped", check(r.URL, source.Fault))
		r.install(kid)
		r.Exec("INSERT INTO kid (id) VALUES (3)")
		assert.Equal(t, []string{"1 3"}, r.changes())
		assert.Empty(t, r.findings(source.Fault))
	})
}

func TestPrivilegesThatComeFromARole(t *testing.T) {
	inTurn(t, func(t *testing.T, r *rig) {
		r.Exec(families)
		role, hub := "role_"+r.Name, r.account("hub")
		url := r.user("hub")
		r.Exec(fmt.Sprintf("CREATE ROLE %[1]s; GRANT ALL ON %[2]s.* TO %[1]s; GRANT %[1]s TO %[3]s", role, r.Name, hub))
		r.Exec("SET DEFAULT ROLE " + role + " /*M! FOR */ /*!80000 TO */ " + hub)
		r.connect(url)
		r.install(kid, notice)
		r.Exec("INSERT INTO kid (id) VALUES (1)")
		event := r.Text(emitNotice)
		assert.Equal(t, []string{"1 1", "1 " + event}, r.changes())
		assert.Empty(t, r.findings(source.Fault))
	})
}
