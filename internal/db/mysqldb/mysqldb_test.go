package mysqldb

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

func TestParseTable(t *testing.T) {
	t.Parallel()
	for spelled, want := range map[string]Table{
		"学生":                 {Name: "学生"},
		"edu.Student":        {"edu", "Student"},
		"`a.b`.`c``d`":       {"a.b", "c`d"},
		`"the ""best"" one"`: {Name: `the "best" one`},
	} {
		got, err := ParseTable(spelled)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		again, err := ParseTable(got.String())
		require.NoError(t, err)
		assert.Equal(t, want, again)
	}
	for _, spelled := range []string{"", "a.b.c", "a b", "`a", "a.", "``"} {
		_, err := ParseTable(spelled)
		assert.Error(t, err, spelled)
	}
}

func TestConfig(t *testing.T) {
	t.Parallel()
	cfg, err := Config("mariadb://hub:p%40ss@[::1]/edu?tls=skip-verify&timeout=3s")
	require.NoError(t, err)
	assert.Equal(t, []string{"hub", "p@ss", "[::1]:3306", "edu", "skip-verify"},
		[]string{cfg.User, cfg.Passwd, cfg.Addr, cfg.DBName, cfg.TLSConfig})
	assert.Equal(t, 3*time.Second, cfg.Timeout)

	for _, rest := range []config.URL{"127.0.0.1", "127.0.0.1:x/edu", "127.0.0.1/edu?sslmode=require", "127.0.0.1/edu?tls=maybe",
		"127.0.0.1/edu?timeout=3"} {
		_, err := Open("mysql://hub:secret@" + rest)
		require.Error(t, err, rest)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestAFailedConnectionNamesItsServer(t *testing.T) {
	t.Parallel()
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, mute.Close()) })
	db, err := Open(config.URL("mysql://hub:secret@" + mute.Addr().String() + "/edu?readTimeout=10ms"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	assert.EqualError(t, db.PingContext(t.Context()), "connecting to mysql://hub@"+mute.Addr().String()+"/edu: invalid connection")
}

func TestOldServersAreRefused(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"5.7.44-log", "8.0.16", "10.5.27-MariaDB", "5.5.68-MariaDB", "5.5.5-10.3.39-MariaDB", ""} {
		assert.ErrorContains(t, checkVersion(version), "upgrade it", version)
	}
	for _, version := range []string{"8.0.17", "8.4.2-2", "9.6.0", "10.6.0-MariaDB", "5.5.5-10.11.6-MariaDB-0+deb12u1",
		"11.4.2-MariaDB-log"} {
		assert.NoError(t, checkVersion(version), version)
	}
}
