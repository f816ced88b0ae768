package hub_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// scriptedLog gives a source a log that the test writes, so that it decides when a commit is read and when it is visible.
// A chunk's offset is its place in the log, from 1.
type scriptedLog struct {
	source.Source

	mu        sync.Mutex
	chunks    []source.LogChunk
	invisible map[string]bool // fences
	keptFrom  source.LogOffset
	rewound   bool // the next Scan reports a restore
}

func (l *scriptedLog) write(chunk source.LogChunk) {
	l.mu.Lock()
	defer l.mu.Unlock()
	chunk.Through.Offset = source.LogOffset(len(l.chunks) + 1)
	l.chunks = append(l.chunks, chunk)
}

func (l *scriptedLog) setInvisible(fence string, invisible bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.invisible[fence] = invisible
}

func (l *scriptedLog) purge() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keptFrom = source.LogOffset(len(l.chunks))
}

func (l *scriptedLog) LogEnd(context.Context) (source.LogOffset, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return source.LogOffset(len(l.chunks)), nil
}

func (l *scriptedLog) LogOrigin(ctx context.Context) (source.LogPosition, error) {
	end, err := l.LogEnd(ctx)
	return source.LogPosition{Offset: end}, err
}

func (l *scriptedLog) NudgeLog(context.Context) error {
	l.write(source.LogChunk{Nudged: true})
	return nil
}

func (l *scriptedLog) RetainedLog(context.Context, source.LogPosition) (int64, error) {
	return 0, errors.ErrUnsupported
}

// ReadLog lets any number read at once, which the store must withstand.
func (l *scriptedLog) ReadLog(
	ctx context.Context, _ []source.Entity, after source.LogPosition, save func(source.LogChunk) (bool, error),
) error {
	for ctx.Err() == nil {
		l.mu.Lock()
		lost := after.Offset < l.keptFrom
		chunks := l.chunks[after.Offset:]
		l.mu.Unlock()
		if lost {
			return source.ErrLogLost
		}
		for _, chunk := range chunks {
			if _, err := save(chunk); err != nil {
				return err
			}
			after = chunk.Through
		}
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}

type scriptedSnapshot struct {
	source.Snapshot
	*scriptedLog
}

func (s scriptedSnapshot) Shows(_ context.Context, fence source.LogFence) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.invisible[string(fence)], nil
}

func (l *scriptedLog) Scan(
	ctx context.Context, entities []source.Entity, after source.Position, limit int, read func(source.Changes, source.Snapshot) error,
) (source.Position, error) {
	if l.rewound {
		l.rewound = false
		return nil, source.ErrRewound
	}
	return l.Source.Scan(ctx, entities, after, limit, func(changes source.Changes, snap source.Snapshot) error {
		return read(changes, scriptedSnapshot{Snapshot: snap, scriptedLog: l})
	})
}

func (l *scriptedLog) Inspect(ctx context.Context, read func(source.Snapshot) error) error {
	return l.Source.Inspect(ctx, func(snap source.Snapshot) error { return read(scriptedSnapshot{Snapshot: snap, scriptedLog: l}) })
}

// newScriptedRig returns a hub of rooms that has changed to log capture. Nothing reads its log yet.
func newScriptedRig(t *testing.T, limits hub.Limits) (*rig, *scriptedLog) {
	r := newRig(t, limits, schools, config.Entity{Name: "room", Table: "room", Content: []string{"name"}})
	r.db.Exec(`ALTER TABLE room DISABLE TRIGGER USER`)
	log := &scriptedLog{Source: r.source, invisible: map[string]bool{}}
	r.source = log
	r.Hub = r.process()
	r.revise(func(next *store.SaveInput) {
		next.Hub.Capture = config.CaptureLog
		next.LogOrigin = new(source.LogPosition)
	})
	return r, log
}

func (r *rig) revise(change func(*store.SaveInput)) {
	latest, err := r.site.Revisions().Latest(ctx)
	require.NoError(r.t, err)
	next := store.SaveInput{Revision: latest}
	next.Number++
	change(&next)
	require.NoError(r.t, r.site.Revisions().Save(ctx, next))
}

// readLog runs a process's reading loop until stop is called or the test ends.
func readLog(t *testing.T, h *hub.Hub) (stop func()) {
	reading, cancel := context.WithCancel(ctx)
	var loop sync.WaitGroup
	loop.Go(func() {
		for reading.Err() == nil {
			err := h.ReadLog(reading, func() {})
			if reading.Err() == nil && !assert.NoError(t, err) {
				return
			}
		}
	})
	stop = func() {
		cancel()
		loop.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func (r *rig) awaitSpooled(changes int64) {
	require.Eventually(r.t, func() bool { return r.head().Spooled >= changes }, 20*time.Second, 5*time.Millisecond)
}

// due returns the next batch's number if there is work for it within the timeout, or else 0.
func (r *rig) due(timeout time.Duration) int64 {
	next, err := r.Due(ctx, time.Now(), timeout)
	require.NoError(r.t, err)
	return next.Number
}

func (r *rig) backlog() int {
	backlog, err := r.Backlog(ctx, r.head(), 1000)
	require.NoError(r.t, err)
	return backlog.Changes
}

func roomChange(op source.Op, id int, old string) source.Change {
	c := source.Change{Entity: "room", Op: op, Key: wire.Key{strconv.Itoa(id)}}
	if op != source.Insert {
		c.Old = map[string]*string{"name": &old}
	}
	return c
}

func chunkOf(fence string, changes ...source.Change) source.LogChunk {
	return source.LogChunk{Changes: changes, Fence: source.LogFence(fence)}
}

// addRooms inserts rooms, each with a chunk of its own.
func (r *rig) addRooms(log *scriptedLog, first, last int) {
	r.db.Exec("INSERT INTO room SELECT generate_series(" + strconv.Itoa(first) + ", " + strconv.Itoa(last) + "), 'new'")
	for id := first; id <= last; id++ {
		log.write(chunkOf("visible", roomChange(source.Insert, id, "")))
	}
}
