package mysql_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/mysql"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func (r *rig) connectForLog(url config.URL) {
	var err error
	r.source, err = mysql.New(source.Options{URL: url, Hub: "edu", Capture: config.CaptureLog})
	require.NoError(r.t, err)
	r.t.Cleanup(r.source.Close)
}

func TestLeastPrivilegesForTheLog(t *testing.T) {
	onBoth(t, func(t *testing.T, admin *rig) {
		admin.Exec(families + "INSERT INTO kid (id, form) VALUES (10, 1), (20, 2)")
		url := admin.user("log", append(onOwnTables("CREATE, DROP, SELECT, INSERT, UPDATE, DELETE"), "SELECT ON kid")...)
		open := func() *sourcetest.Rig {
			r := &sourcetest.Rig{T: t, Engine: conformanceEngine(nil, config.CaptureLog), DB: admin.DB}
			r.Source = r.Open(source.Options{URL: url, Hub: "edu"})
			return r
		}
		r := open()
		obstacles, err := source.Obstacles(t.Context(), r.Source, nil)
		require.NoError(t, err)
		require.Len(t, obstacles, 1)
		require.Regexp(t, "GRANT REPLICATION SLAVE, (BINLOG MONITOR|REPLICATION CLIENT) ON", obstacles[0])
		require.ErrorContains(t, r.Source.Install(t.Context(), nil), obstacles[0])
		_, grant, _ := strings.Cut(obstacles[0], "; run ")
		admin.Exec(grant)

		r = open() // a session keeps the global privileges that it began with
		r.Apply(whole("kid"))
		assert.Empty(t, admin.Text("SHOW TRIGGERS"))
		assert.Empty(t, r.Plan())
		assert.Regexp(t, "^kid: this user cannot read table .*`form`.*\n$", r.Findings(source.Fault, source.Drift, source.Risk))
		assert.Equal(t, []string{"whole kid"}, changesOf(r, "DELETE FROM form WHERE id = 1"))

		admin.Exec("GRANT SELECT ON form TO log_" + admin.Name + "@'127.0.0.1'")
		r.Apply(whole("kid"))
		assert.Empty(t, r.Findings(source.Fault, source.Drift, source.Risk))
		assert.Equal(t, []string{"delete kid 20"}, changesOf(r, "INSERT INTO form VALUES (3); DELETE FROM kid"))
		stamps, err := r.Source.(source.Stamper).Stamps(t.Context(), r.Entities)
		require.NoError(t, err)
		assert.Empty(t, stamps["kid"].Fault)
		lacking, err := r.Source.(source.Privileged).Lacking(t.Context(), r.Entities)
		require.NoError(t, err)
		assert.Empty(t, lacking)

		r.StopReading()
		require.NoError(t, r.Source.Uninstall(t.Context()))
		assert.Equal(t, "form\nkid", admin.Text("SHOW TABLES"))
	})
}

func TestSwitchingCaptureKeepsTheTriggersUntilInstall(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MariaDB(t))
	const triggers = "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE() ORDER BY 1"
	r.Exec(families)
	r.install(kid)
	all := r.Text(triggers)

	r.connectForLog(r.URL)
	require.NoError(t, r.source.InstallBeside(t.Context(), r.entities))
	assert.Equal(t, all, r.Text(triggers))
	assert.Empty(t, r.findings(source.Fault))
	r.install(kid)
	assert.Regexp(t, `^tidings_rversion_insert_\w+\ntidings_rversion_update_\w+$`, r.Text(triggers))
	r.Exec("INSERT INTO kid (id) VALUES (1)")
	assert.Equal(t, "0", r.Text("SELECT COUNT(*) FROM tidings_change"))

	r.Exec("CREATE TABLE copy LIKE kid; RENAME TABLE kid TO old, copy TO kid")
	require.NoError(t, r.source.InstallSome(t.Context(), r.entities, []string{"kid"}))
	assert.Equal(t, "kid", r.Text("SELECT DISTINCT event_object_table FROM information_schema.triggers WHERE trigger_schema = DATABASE()"))

	r.connect(r.URL)
	require.NoError(t, r.source.InstallBeside(t.Context(), r.entities))
	assert.Contains(t, r.Text(triggers), "tidings_kid_insert")
	assert.Empty(t, r.findings(source.Fault))
}

func TestCheckNamesEachSettingThatTheLogNeeds(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.PrivateMySQL(t, localserver.StartMariaDB, "log-bin=binlog", "binlog-do-db=other", "binlog-format=MIXED",
		"binlog-row-image=MINIMAL", "binlog-expire-logs-seconds=600"))
	r.Exec(families)
	r.install(kid)
	r.connectForLog(r.URL)
	faults := r.findings(source.Fault)
	assert.Contains(t, faults, "add binlog-do-db = "+r.Name)
	assert.Contains(t, faults, "SET GLOBAL binlog_format = ROW")
	assert.Contains(t, faults, "SET GLOBAL binlog_row_image = FULL")
	assert.Contains(t, r.findings(source.Risk), "SET GLOBAL binlog_expire_logs_seconds = 259200")
	stamps, err := r.source.Stamps(t.Context(), r.entities)
	require.NoError(t, err)
	assert.Contains(t, stamps["kid"].Fault, "binlog-do-db")

	require.ErrorContains(t, r.source.Install(t.Context(), r.entities), "binlog-do-db")
	r.Exec("INSERT INTO kid (id) VALUES (1)")
	assert.Equal(t, []string{"1 1"}, r.changes(), "the triggers stay")
}
