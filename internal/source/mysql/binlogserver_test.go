package mysql_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// The tests in this file change what a whole server does, so they take turns on a private one.

func TestBinlogOnMariaDB(t *testing.T) {
	t.Parallel()
	certificate := writeCertificate(t)
	server := testenv.PrivateMySQLServer(t, localserver.StartMariaDB, "server-id=1", "ssl-cert="+certificate, "ssl-key="+certificate)
	run := func(name string, test func(*testing.T, *binlogRig)) {
		t.Run(name, func(t *testing.T) { test(t, newBinlogRig(t, server.Database(t))) })
	}
	run("fence", func(t *testing.T, r *binlogRig) {
		r.Exec("SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, GLOBAL rpl_semi_sync_master_timeout = 60000")
		testFence(t, r, "rpl_semi_sync_master_enabled")
	})
	run("XA", testXA)
	run("compressed", func(t *testing.T, r *binlogRig) {
		r.Exec("SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10, GLOBAL binlog_checksum = NONE")
		r.Exec("INSERT INTO seat VALUES (1, REPEAT('a', 99)); UPDATE seat SET name = 'b'; TRUNCATE TABLE seat")
		assert.Equal(t, []string{"1 1", "3 1", "all"}, r.read())
		r.Exec("SET GLOBAL log_bin_compress = OFF, GLOBAL binlog_checksum = CRC32")
	})
	run("an event past max_allowed_packet", func(t *testing.T, r *binlogRig) {
		r.Exec("CREATE TABLE scan (id INT PRIMARY KEY, image LONGBLOB); INSERT INTO scan VALUES (1, REPEAT('a', 9000000))")
		r.Exec("UPDATE scan SET id = 2; INSERT INTO seat VALUES (1, 'a')")
		assert.Equal(t, []string{"1 1"}, r.read())
		r.Exec("INSERT INTO seat VALUES (2, 'a')")
		assert.Equal(t, []string{"1 2"}, r.read())
		r.Exec("FLUSH BINARY LOGS")
	})
	run("TLS and least privileges", func(t *testing.T, r *binlogRig) { testAccount(t, r, server.Address, certificate) })
	run("restart", func(t *testing.T, r *binlogRig) {
		server.Restart()
		r.Exec("INSERT INTO seat VALUES (1, 'a')")
		assert.Equal(t, []string{"1 1"}, r.read())
	})
	run("crash", func(t *testing.T, r *binlogRig) {
		r.Exec("INSERT INTO seat VALUES (1, 'a')")
		server.Kill()
		server.Restart()
		r.Exec("INSERT INTO seat VALUES (2, 'a')")
		before := r.through
		assert.Equal(t, []string{"1 1", "all", "1 2"}, r.read(), "the end of the file may not have reached the disk")
		assert.Empty(t, r.read())

		r.through = before
		r.Exec("SET GLOBAL sync_binlog = 1")
		assert.Equal(t, []string{"1 1", "1 2"}, r.read())
		r.Exec("SET GLOBAL sync_binlog = 0")
	})
	run("purge", func(t *testing.T, r *binlogRig) { testPurge(t, r, "RESET MASTER") })
	t.Run("failover", func(t *testing.T) {
		testFailover(t, server, testenv.PrivateMySQLServer(t, localserver.StartMariaDB, "server-id=2", "log-slave-updates=1"))
	})
}

func testFailover(t *testing.T, primary, standby *testenv.OwnMySQL) {
	admin, replica := primary.Database(t), standby.Database(t)
	admin.Exec("RESET MASTER")
	replica.Exec(fmt.Sprintf("RESET MASTER; FLUSH BINARY LOGS; CHANGE MASTER TO master_host = '127.0.0.1', master_port = %d, "+
		"master_user = 'root', master_use_gtid = slave_pos; START SLAVE", primary.Port))
	r := newBinlogRig(t, primary.Database(t))
	r.Exec("INSERT INTO seat VALUES (1, 'a')")
	assert.Equal(t, []string{"1 1"}, r.read())
	replicated := r.through

	r.Exec("INSERT INTO seat VALUES (2, 'a')")
	require.Equal(t, "0", replica.Text("SELECT MASTER_GTID_WAIT('"+admin.Text("SELECT @@gtid_binlog_pos")+"', 60)"))
	replica.Exec("STOP SLAVE")
	r.Exec("INSERT INTO seat SELECT seq, 'a' FROM seq_100_to_12000")
	chunks, err := r.readUntil(func(chunk source.LogChunk) bool { return len(chunk.Changes) > 1 })
	require.NoError(t, err)

	r.open(standby.URL(r.Name))
	replica.Exec("USE " + r.Name + "; INSERT INTO seat VALUES (4, 'a'); INSERT INTO seat VALUES (5, 'a')")
	_, err = r.tryRead()
	require.ErrorIs(t, err, source.ErrLogLost, "the reader has seen part of a transaction that the standby lacks")
	shown, _ := r.shows(chunks[len(chunks)-1])
	assert.False(t, shown)

	r.through = replicated
	assert.Equal(t, []string{"1 2", "1 4", "1 5"}, r.read())
	replica.Exec("DELETE FROM " + r.Name + ".seat WHERE id = 5")
	assert.Equal(t, []string{"2 5"}, r.read())
}

func TestBinlogOnMySQL(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateMySQLServer(t, localserver.StartMySQL)
	run := func(name string, test func(*testing.T, *binlogRig)) {
		t.Run(name, func(t *testing.T) { test(t, newBinlogRig(t, server.Database(t))) })
	}
	fence := func(t *testing.T, r *binlogRig) { testFence(t, r, "rpl_semi_sync_source_enabled") }
	admin := server.Database(t)
	admin.Exec("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'; SET GLOBAL rpl_semi_sync_source_timeout = 60000")
	run("fence by marker", fence)
	run("XA", testXA)
	run("purge without GTIDs", func(t *testing.T, r *binlogRig) {
		r.purge()
		r.requireLost()
	})
	run("GTIDs are turned on", func(t *testing.T, r *binlogRig) {
		r.Exec("INSERT INTO seat VALUES (1, 'a'); SET GLOBAL enforce_gtid_consistency = ON")
		r.Exec("SET GLOBAL gtid_mode = OFF_PERMISSIVE; SET GLOBAL gtid_mode = ON_PERMISSIVE")
		assert.Equal(t, []string{"1 1"}, r.read()) // with gtid_mode on, MySQL would refuse to send it
		r.Exec("SET GLOBAL gtid_mode = ON")
		r.Exec("SET gtid_next = 'AUTOMATIC:tag'; INSERT INTO seat VALUES (2, 'a'); SET gtid_next = AUTOMATIC; FLUSH BINARY LOGS")
		assert.Equal(t, []string{"1 2"}, r.read())
		assert.Contains(t, r.through.Resume, ":tag:1")
	})
	run("fence by GTIDs", fence)
	run("purge", func(t *testing.T, r *binlogRig) { testPurge(t, r, "RESET BINARY LOGS AND GTIDS") })
}

// testFence holds a commit between the binlog and its visibility, by making it wait for a replica that is not there.
func testFence(t *testing.T, r *binlogRig, semiSync string) {
	r.changes() // confirms the position, which is a write
	r.Exec("SET GLOBAL " + semiSync + " = ON")
	session := r.Session()
	committed := make(chan error)
	go func() { committed <- session.Try("INSERT INTO seat VALUES (1, 'a')") }()
	chunks, err := r.readUntil(func(chunk source.LogChunk) bool { return len(chunk.Changes) > 0 })
	require.NoError(t, err)
	chunk := chunks[len(chunks)-1]
	shown, seats := r.shows(chunk)
	assert.False(t, shown)
	assert.Zero(t, seats)

	r.Exec("SET GLOBAL " + semiSync + " = OFF")
	require.NoError(t, <-committed)
	r.await(func() bool {
		shown, seats = r.shows(chunk)
		return shown
	})
	assert.Equal(t, 1, seats)
	require.NoError(t, r.source.Inspect(t.Context(), func(snap source.Snapshot) (err error) {
		shown, err = snap.(source.LogSnapshot).Shows(t.Context(), chunk.Fence)
		return err
	}))
	assert.True(t, shown)
}

// testPurge needs GTIDs.
func testPurge(t *testing.T, r *binlogRig, reset string) {
	assert.Empty(t, r.read())
	r.purge()
	r.Exec("INSERT INTO seat VALUES (1, 'a')")
	assert.Equal(t, []string{"1 1"}, r.read(), "all that was purged had been read")

	r.Exec("INSERT INTO seat VALUES (2, 'a')")
	r.purge()
	r.requireLost()

	r.endDumps()
	r.Exec(reset)
	r.requireLost()

	// The same file, positions and GTIDs come again.
	assert.Empty(t, r.read())
	r.endDumps()
	r.Exec("DO SLEEP(1); " + reset)
	for range 3 {
		require.NoError(t, r.source.NudgeLog(t.Context()))
	}
	r.requireLost()
}

// prepare leaves an XA transaction prepared in a session of its own.
func (r *binlogRig) prepare(name, statement string) (end func(verb string)) {
	session := r.Session()
	xid := "'" + r.Name + name + "'"
	session.Exec(fmt.Sprintf("XA START %[1]s; %[2]s; XA END %[1]s; XA PREPARE %[1]s", xid, statement))
	return func(verb string) { session.Exec("XA " + verb + " " + xid) }
}

func testXA(t *testing.T, r *binlogRig) {
	r.Exec("CREATE TABLE other (id INT PRIMARY KEY)")
	r.prepare("a", "INSERT INTO seat VALUES (1, 'a')")("COMMIT")
	r.prepare("b", "INSERT INTO seat VALUES (2, 'a')")("ROLLBACK")
	r.Exec("XA START 'c'; INSERT INTO seat VALUES (3, 'a'); XA END 'c'; XA COMMIT 'c' ONE PHASE")
	assert.Equal(t, []string{"1 1", "1 3"}, r.read())

	endSeat := r.prepare("d", "INSERT INTO seat VALUES (4, 'a')")
	endOther := r.prepare("e", "INSERT INTO other VALUES (1)")
	assert.Empty(t, r.read())
	endOther("COMMIT")
	assert.Empty(t, r.read())
	endSeat("COMMIT")
	chunks, err := r.readUntil(func(chunk source.LogChunk) bool { return len(chunk.Changes) > 0 })
	require.NoError(t, err)
	assert.Equal(t, []string{"all"}, spellChunks(chunks))
	shown, seats := r.shows(chunks[len(chunks)-1])
	assert.True(t, shown)
	assert.Equal(t, 3, seats)

	end := r.prepare("f", "INSERT INTO seat VALUES (5, 'a')")
	r.restart()
	end("COMMIT")
	assert.Equal(t, []string{"all"}, r.read())
}

// writeCertificate returns a file with a certificate for 127.0.0.1 and its key, which the server's own user can read.
func writeCertificate(t *testing.T) string {
	web := httptest.NewTLSServer(nil)
	web.Close()
	key, err := x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	file, err := os.CreateTemp("", "tidings-certificate-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.Remove(file.Name())) })
	require.NoError(t, pem.Encode(file, &pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}))
	require.NoError(t, pem.Encode(file, &pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	require.NoError(t, file.Chmod(0o644))
	require.NoError(t, file.Close())
	return file.Name()
}

func testAccount(t *testing.T, r *binlogRig, address, certificate string) {
	r.Exec(fmt.Sprintf(`CREATE USER reader@'127.0.0.1' IDENTIFIED BY 'hush' REQUIRE SSL; GRANT BINLOG MONITOR ON *.* TO reader@'127.0.0.1';
		GRANT SELECT, INSERT, UPDATE, DELETE ON %s.* TO reader@'127.0.0.1'`, r.Name))
	open := func(tls string) {
		r.open(config.URL(fmt.Sprintf("mysql://reader:hush@%s/%s?%s", address, r.Name, tls)))
	}
	open("tls=skip-verify")
	_, err := r.tryRead()
	require.ErrorContains(t, err, "grant it REPLICATION SLAVE")
	assert.NotContains(t, err.Error(), "hush")

	r.Exec("GRANT REPLICATION SLAVE ON *.* TO reader@'127.0.0.1'")
	for i, tls := range []string{"tls=skip-verify", "tls=preferred", "ca=" + certificate} {
		open(tls)
		r.restart()
		r.prepare("a", fmt.Sprintf("INSERT INTO seat VALUES (%d, 'a')", i))("COMMIT")
		assert.Equal(t, []string{fmt.Sprint("1 ", i)}, r.read(), tls)
	}
}
