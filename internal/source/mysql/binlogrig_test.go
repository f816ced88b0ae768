package mysql_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/mysql"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// binlogRig captures the table seat from the binlog. It reads only while a test asks it to.
type binlogRig struct {
	*rig
	through source.LogPosition
}

func newBinlogRig(t testing.TB, db *testenv.DB) *binlogRig {
	r := &binlogRig{rig: &rig{DB: db, t: t}}
	r.open(db.URL)
	r.Exec("CREATE TABLE seat (id INT PRIMARY KEY, name TEXT)")
	r.install(whole("seat"))
	r.restart()
	return r
}

func (r *binlogRig) open(url config.URL) {
	var err error
	r.source, err = mysql.New(source.Options{URL: url, Hub: "edu", Capture: config.CaptureLog})
	require.NoError(r.t, err)
	r.t.Cleanup(r.source.Close)
}

// restart takes a new origin.
func (r *binlogRig) restart() {
	r.t.Helper()
	var err error
	r.through, err = r.source.LogOrigin(r.t.Context())
	require.NoError(r.t, err)
}

// readUntil runs a reader until done accepts a chunk, and returns the chunks.
func (r *binlogRig) readUntil(done func(source.LogChunk) bool) (chunks []source.LogChunk, err error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	errDone := errors.New("done")
	err = r.source.ReadLog(ctx, r.entities, r.through, func(chunk source.LogChunk) (bool, error) {
		chunks = append(chunks, chunk)
		r.through = chunk.Through
		if done(chunk) {
			return true, errDone
		}
		return true, nil
	})
	if errors.Is(err, errDone) {
		return chunks, nil
	}
	return chunks, err
}

// tryRead reads past the present end of the binlog.
func (r *binlogRig) tryRead() ([]source.LogChunk, error) {
	r.t.Helper()
	end, err := r.source.LogEnd(r.t.Context())
	require.NoError(r.t, err)
	require.NoError(r.t, r.source.NudgeLog(r.t.Context()))
	return r.readUntil(func(chunk source.LogChunk) bool { return chunk.Nudged && chunk.Through.Offset > end })
}

// read returns each new change as its operation and key, or as "all" if it has no key.
func (r *binlogRig) read() []string {
	r.t.Helper()
	chunks, err := r.tryRead()
	require.NoError(r.t, err)
	return spellChunks(chunks)
}

func spellChunks(chunks []source.LogChunk) (spelled []string) {
	for _, chunk := range chunks {
		for _, c := range chunk.Changes {
			if c.Key == nil {
				spelled = append(spelled, "all")
				continue
			}
			spelled = append(spelled, fmt.Sprintf("%d %s", c.Op, strings.Join(c.Key, "|")))
		}
	}
	return spelled
}

func (r *binlogRig) requireLost() {
	r.t.Helper()
	_, err := r.tryRead()
	require.ErrorIs(r.t, err, source.ErrLogLost)
	r.restart()
}

// shows scans, and returns whether the snapshot is sure to show a chunk, and the seats in it.
func (r *binlogRig) shows(chunk source.LogChunk) (shown bool, seats int) {
	r.t.Helper()
	r.scan(func(_ []source.Change, snap source.Snapshot) {
		logSnapshot, ok := snap.(source.LogSnapshot)
		require.True(r.t, ok)
		var err error
		shown, err = logSnapshot.Shows(r.t.Context(), chunk.Fence)
		require.NoError(r.t, err)
		seats = len(r.keys(snap, r.entities[0]))
	})
	return shown, seats
}

// purge removes every file but a new one. A server keeps a file for a moment after its last reader or commit.
func (r *binlogRig) purge() {
	r.t.Helper()
	r.endDumps()
	r.Exec("FLUSH BINARY LOGS")
	r.await(func() bool {
		files := strings.Split(r.Text("SHOW BINARY LOGS"), "\n")
		last, _, _ := strings.Cut(files[len(files)-1], "|")
		r.Exec("PURGE BINARY LOGS TO '" + last + "'")
		return len(files) == 1
	})
}

// endDumps ends the threads that served earlier readers, which a private server would notice only at their next heartbeats.
func (r *binlogRig) endDumps() {
	r.await(func() bool {
		ids := strings.Fields(r.Text("SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'"))
		for _, id := range ids {
			_ = r.Try("KILL " + id) // it may have ended
		}
		return len(ids) == 0
	})
}

func (r *binlogRig) await(condition func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "the condition never held")
	}
}
