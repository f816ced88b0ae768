package mysql_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

var notice = config.Entity{Name: "notice", Events: true}

const emitNotice = "SELECT tidings_emit('notice', '5101', JSON_OBJECT('text', 'hello'), UTC_TIMESTAMP() + INTERVAL 1 HOUR, NULL)"

func TestTheRightToEmitIsGrantedAndKept(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(families)
		r.install(notice)
		emitAs := func(url config.URL) (id string, err error) {
			db, err := mysqldb.Open(url)
			require.NoError(t, err)
			defer func() { _ = db.Close() }()
			err = db.QueryRowContext(t.Context(), emitNotice).Scan(&id)
			return id, err
		}
		_, err := emitAs(r.user("guest", "SELECT ON form"))
		assert.ErrorContains(t, err, "execute command denied")

		clerk := r.user("clerk", "EXECUTE ON FUNCTION tidings_emit")
		r.install()
		r.install(config.Entity{Name: "alert", Events: true}, config.Entity{Name: "notice", Events: true, Code: 9})
		id, err := emitAs(clerk)
		require.NoError(t, err)
		assert.Equal(t, []string{"1 " + id}, r.changes())
		assert.Equal(t, "19", r.Text("SELECT type FROM tidings_change"))
	})
}

func TestLeastPrivilegesForEvents(t *testing.T) {
	t.Parallel()
	r := newRig(t, servers["MariaDB"](t))
	const all = "CREATE, DROP, SELECT, INSERT, UPDATE, DELETE"
	r.connect(r.user("hub", append(onOwnTables(all), all+" ON tidings_event_entity", "CREATE ROUTINE ON "+r.Name+".*")...))
	r.install(notice)
	assert.Empty(t, r.findings(source.Fault))
	assert.Equal(t, "1 "+r.Text(emitNotice), r.changes()[0])
	require.NoError(t, r.source.Uninstall(t.Context()))
	assert.Empty(t, r.Text("SHOW TABLES"))
	assert.ErrorContains(t, r.Try(emitNotice), "does not exist")
}

func TestAdministratorInstallsEmit(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(families)
		r.connect(r.user("early", "SELECT ON form"))
		r.describe(notice)
		plan, err := r.source.Plan(t.Context(), r.entities)
		require.NoError(t, err)
		r.Exec("SET NAMES latin1, sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES';" + strings.Join(plan, ";\n"))

		r.connect(r.user("hub", append(onOwnTables("SELECT, INSERT, UPDATE, DELETE"), "SELECT ON tidings_event_entity",
			"EXECUTE ON FUNCTION tidings_emit")...))
		r.install(notice)
		assert.Empty(t, r.findings(source.Fault))
		assert.Equal(t, "1 "+r.Text(emitNotice), r.changes()[0])
	})
}

func TestEmitRefusesADayThatNoMonthHas(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.install(notice)
		for _, day := range []string{"2030-02-31", "2030-00-01", "2030-01-00", "infinity"} {
			assert.ErrorContains(t,
				r.Try("SET sql_mode = 'ALLOW_INVALID_DATES'; SELECT tidings_emit('notice', '', '{}', '"+day+"', NULL)"), "deliver_at", day)
		}
	})
}
