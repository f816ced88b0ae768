package mysql_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func onBothBinlogs(t *testing.T, test func(*testing.T, *binlogRig)) {
	t.Parallel()
	for name, database := range servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newBinlogRig(t, database(t)))
		})
	}
}

func TestBinlogResumesAndMovesWhileQuiet(t *testing.T) {
	onBothBinlogs(t, func(t *testing.T, r *binlogRig) {
		r.Exec("INSERT INTO seat VALUES (1, 'a'); BEGIN; DELETE FROM seat; INSERT INTO seat VALUES (2, 'b'); COMMIT")
		behind, err := r.source.RetainedLog(t.Context(), r.through)
		require.NoError(t, err)
		assert.Positive(t, behind)
		assert.Equal(t, []string{"1 1", "2 1", "1 2"}, r.read())

		r.Exec("CREATE TABLE other AS SELECT 1 id; INSERT INTO other VALUES (2)")
		if r.isMariaDB() {
			r.Exec("CREATE TABLE packed (body BLOB COMPRESSED, n INT); INSERT INTO packed VALUES (REPEAT('a', 999), 1)")
		}
		end, err := r.source.LogEnd(t.Context())
		require.NoError(t, err)
		chunks, err := r.readUntil(func(chunk source.LogChunk) bool { return chunk.Through.Offset >= end })
		require.NoError(t, err)
		assert.Empty(t, spellChunks(chunks))
		assert.Equal(t, "0", r.Text("SELECT COUNT(*) FROM tidings_change"), "a nudge leaves nothing")
	})
}

func TestBinlogSplitsLargeAndGathersSmall(t *testing.T) {
	onBothBinlogs(t, func(t *testing.T, r *binlogRig) {
		session := r.Session()
		if !r.isMariaDB() {
			session.Exec("SET binlog_transaction_compression = ON")
		}
		session.Exec("INSERT INTO seat SELECT i, 'a' FROM " + series(12_000))
		_, err := r.readUntil(func(chunk source.LogChunk) bool { return len(chunk.Changes) > 0 })
		require.NoError(t, err)
		chunks, err := r.tryRead()
		require.NoError(t, err)
		assert.Len(t, spellChunks(chunks), 12_000, "the transaction comes again from its start")
		for _, chunk := range chunks {
			assert.LessOrEqual(t, len(chunk.Changes), 5000)
		}

		r.Exec(strings.Repeat("DELETE FROM seat ORDER BY id LIMIT 1;", 200))
		chunks, err = r.tryRead()
		require.NoError(t, err)
		assert.Len(t, spellChunks(chunks), 200)
		chunks = slices.DeleteFunc(chunks, func(chunk source.LogChunk) bool { return len(chunk.Changes) == 0 })
		assert.Less(t, len(chunks), 100)
	})
}

func TestBinlogStatements(t *testing.T) {
	onBothBinlogs(t, func(t *testing.T, r *binlogRig) {
		r.Exec("SET binlog_format = STATEMENT; INSERT INTO seat VALUES (1, 'a')")
		assert.Equal(t, []string{"all"}, r.read())
		if !r.isMariaDB() {
			return // MySQL refuses local files by default
		}
		file := filepath.Join(t.TempDir(), "seats")
		require.NoError(t, os.WriteFile(file, []byte("2\tb\n"), 0o600))
		driver.RegisterLocalFile(file)
		r.Exec(fmt.Sprintf("SET binlog_format = STATEMENT; LOAD DATA LOCAL INFILE '%s' INTO TABLE seat", file))
		assert.Equal(t, []string{"all"}, r.read())
	})
}

func TestBinlogHasOneReader(t *testing.T) {
	t.Parallel()
	r := newBinlogRig(t, testenv.MariaDB(t))
	require.NoError(t, r.source.NudgeLog(t.Context()))
	_, err := r.readUntil(func(source.LogChunk) bool {
		assert.ErrorIs(t, r.source.ReadLog(t.Context(), r.entities, r.through, nil), source.ErrLogBusy)
		return true
	})
	require.NoError(t, err)
	assert.Empty(t, r.read(), "the lock is free again")

	require.NoError(t, r.source.NudgeLog(t.Context()))
	_, err = r.readUntil(func(source.LogChunk) bool {
		holder := r.Text("SELECT IS_USED_LOCK(CONCAT('tidings_binlog_', LEFT(SHA2(DATABASE(), 256), 32)))")
		_ = r.Try("KILL " + holder) // only the first chunk finds one
		return false
	})
	assert.ErrorContains(t, err, "renewing the lock")
}
