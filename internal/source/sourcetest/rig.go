package sourcetest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// Rig drives one source as a hub would. Its methods fail the test on an error.
type Rig struct {
	T        testing.TB
	Engine   Engine
	DB       *testenv.DB
	Source   source.Source
	Entities []source.Entity
	Position source.Position

	batch int64
	spool *spool // nil until the log is read
}

// NewRig opens a source on a database.
func NewRig(t testing.TB, engine Engine, db *testenv.DB) *Rig {
	r := &Rig{T: t, Engine: engine, DB: db}
	r.Source = r.Open(source.Options{URL: db.URL, Hub: "edu"})
	return r
}

// Open returns another source, which is closed when the test ends.
func (r *Rig) Open(options source.Options) source.Source {
	options.Capture = cmp.Or(options.Capture, r.Engine.Capture)
	s, err := r.Engine.New(options)
	require.NoError(r.T, err)
	r.T.Cleanup(s.Close)
	return s
}

// Describe makes the definitions the rig's entities. A table defaults to its entity's name.
func (r *Rig) Describe(defs ...config.Entity) {
	r.T.Helper()
	r.Entities = nil
	for _, def := range defs {
		if def.Table == "" && !def.Events {
			def.Table = def.Name
		}
		e, err := r.Source.Describe(r.T.Context(), def)
		require.NoError(r.T, err)
		r.Entities = append(r.Entities, e)
	}
}

// Apply describes and installs definitions, and starts at the origin if there is no position yet.
func (r *Rig) Apply(defs ...config.Entity) {
	r.T.Helper()
	_, _ = r.spooled() // earlier commits are read under the earlier definitions; a failure shows in the next Scan
	r.Describe(defs...)
	require.NoError(r.T, r.Source.Install(r.T.Context(), r.Entities))
	if r.Position == nil {
		r.StartOver()
		return
	}
	r.ResumeReading()
}

// Seat captures a new table seat (id, who).
func (r *Rig) Seat() {
	r.T.Helper()
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY, who varchar(40))")
	r.Apply(config.Entity{Name: "seat"})
}

// StartOver moves to the origin.
func (r *Rig) StartOver() {
	r.T.Helper()
	var err error
	r.Position, err = r.Source.Origin(r.T.Context())
	require.NoError(r.T, err)
	if r.FromLog() {
		r.startLogOver()
	}
}

// Entity returns an entity by its name.
func (r *Rig) Entity(name string) source.Entity {
	return r.Entities[slices.IndexFunc(r.Entities, func(e source.Entity) bool { return e.Name == name })]
}

// Scan takes up to limit changes and moves on. read may be nil.
func (r *Rig) Scan(limit int, read func(source.Changes, source.Snapshot)) (taken source.Changes) {
	r.T.Helper()
	spooled := 0
	r.Position = r.scan(limit, func(changes source.Changes, snap source.Snapshot) {
		spooled = r.addSpooled(&changes, snap, limit)
		taken = changes
		if read != nil {
			read(changes, snap)
		}
	})
	if spooled > 0 {
		r.spool.drop(spooled)
	}
	return taken
}

// Peek reads a snapshot and does not move on.
func (r *Rig) Peek(read func(source.Snapshot)) {
	r.T.Helper()
	r.scan(1, func(_ source.Changes, snap source.Snapshot) { read(snap) })
}

func (r *Rig) scan(limit int, read func(source.Changes, source.Snapshot)) source.Position {
	r.T.Helper()
	next, err := r.Source.Scan(r.T.Context(), r.Entities, r.Position, limit, func(changes source.Changes, snap source.Snapshot) error {
		read(changes, snap)
		return nil
	})
	require.NoError(r.T, err)
	return next
}

// Changes takes all that wait, and returns them sorted, each as "insert seat 1|a", or as
// "whole seat" for a change to every record.
func (r *Rig) Changes() []string {
	r.T.Helper()
	taken := r.Scan(100_000, nil)
	require.True(r.T, taken.Drained)
	ops := map[source.Op]string{source.Insert: "insert", source.Delete: "delete", source.Update: "update", source.Critical: "critical"}
	var lines []string
	for _, c := range taken.List {
		switch {
		case c.Key != nil:
			lines = append(lines, fmt.Sprintf("%s %s %s", ops[c.Op], c.Entity, strings.Join(c.Key, "|")))
		case c.Table != "":
			lines = append(lines, fmt.Sprintf("watch %s %s", c.Entity, c.Table))
		default:
			lines = append(lines, "whole "+c.Entity)
		}
	}
	slices.Sort(lines)
	return lines
}

// Read returns the sorted rows of some records, each as "1|a|NULL".
func (r *Rig) Read(snap source.Snapshot, entity string, keys ...wire.Key) (rows []string, err error) {
	err = snap.Read(r.T.Context(), r.Entity(entity), keys, func(row [][]byte, tooLarge bool) error {
		values := make([]string, len(row))
		for i, v := range row {
			values[i] = string(v)
			if v == nil {
				values[i] = "NULL"
			}
		}
		if tooLarge {
			values = append(values, "too large")
		}
		rows = append(rows, strings.Join(values, "|"))
		return nil
	})
	slices.Sort(rows)
	return rows, err
}

// Live takes all that waits, and returns the current rows of the entity's records that it touches.
func (r *Rig) Live(entity string) (rows []string) {
	r.T.Helper()
	r.Scan(100_000, func(changes source.Changes, snap source.Snapshot) {
		var err error
		rows, err = r.Read(snap, entity, r.Touched(snap, entity, changes)...)
		require.NoError(r.T, err)
	})
	return rows
}

// Touched returns the distinct keys of an entity that changes touch, sorted.
func (r *Rig) Touched(snap source.Snapshot, entity string, changes source.Changes) (keys []wire.Key) {
	r.T.Helper()
	watched := map[string][]source.Change{}
	for _, c := range changes.List {
		switch {
		case c.Entity != entity:
		case c.Key != nil:
			keys = append(keys, c.Key)
		default:
			require.NotEmpty(r.T, c.Table, "a change to the whole entity")
			watched[c.Table] = append(watched[c.Table], c)
		}
	}
	for table, list := range watched {
		found, err := snap.Lookup(r.T.Context(), r.Entity(entity), table, list, 100_000)
		require.NoError(r.T, err)
		keys = append(keys, found...)
	}
	slices.SortFunc(keys, slices.Compare)
	return slices.CompactFunc(keys, slices.Equal)
}

// Load returns all rows of an entity as a first load finds them, two keys at a time.
func (r *Rig) Load(entity string) (rows []string) {
	r.T.Helper()
	r.Peek(func(snap source.Snapshot) {
		var all []wire.Key
		var after wire.Key
		for {
			keys, err := snap.Keys(r.T.Context(), r.Entity(entity), after, 2)
			require.NoError(r.T, err)
			require.LessOrEqual(r.T, len(keys), 2)
			for _, key := range keys {
				require.NotContains(r.T, all, key)
			}
			all = append(all, keys...)
			if len(keys) < 2 {
				break
			}
			after = keys[len(keys)-1]
		}
		var err error
		rows, err = r.Read(snap, entity, all...)
		require.NoError(r.T, err)
	})
	return rows
}

// Backlog counts what waits.
func (r *Rig) Backlog() int {
	r.T.Helper()
	backlog, err := r.Source.Backlog(r.T.Context(), r.Position, 100_000)
	require.NoError(r.T, err)
	spooled, err := r.spooled()
	require.NoError(r.T, err)
	return backlog.Changes + spooled
}

// Notify marks all that was taken as notified.
func (r *Rig) Notify() {
	r.T.Helper()
	r.batch++
	require.NoError(r.T, r.Source.MarkNotified(r.T.Context(), r.batch, r.Position))
}

// Archive moves all that may be moved, and counts it.
func (r *Rig) Archive() int {
	r.T.Helper()
	moved, err := r.Source.Archive(r.T.Context(), time.Now().Add(time.Hour), 100_000)
	require.NoError(r.T, err)
	return moved
}

// Plan returns what Install would run.
func (r *Rig) Plan() []string {
	r.T.Helper()
	plan, err := r.Source.Plan(r.T.Context(), r.Entities)
	require.NoError(r.T, err)
	return plan
}

// Findings returns a line "entity: text" for each finding of these severities.
func (r *Rig) Findings(severities ...source.Severity) (lines string) {
	r.T.Helper()
	findings, err := r.Source.Check(r.T.Context(), r.Entities)
	require.NoError(r.T, err)
	for _, f := range findings {
		if slices.Contains(severities, f.Severity) {
			lines += f.Entity + ": " + f.Text + "\n"
		}
	}
	return lines
}

// RequireRewound checks that both Scan and Backlog refuse the position.
func (r *Rig) RequireRewound() {
	r.T.Helper()
	_, err := r.Source.Scan(r.T.Context(), r.Entities, r.Position, 10, func(source.Changes, source.Snapshot) error { return nil })
	require.ErrorIs(r.T, err, source.ErrRewound)
	testenv.Until(r.T, "Backlog notices the rewind", func() bool {
		_, err = r.Source.Backlog(r.T.Context(), r.Position, 1)
		return err != nil
	})
	require.ErrorIs(r.T, err, source.ErrRewound)
}

// RequireBroken checks that err stalls one entity, for a reason that mentions something.
func (r *Rig) RequireBroken(err error, mention string) {
	r.T.Helper()
	var broken *source.BrokenError
	require.ErrorAs(r.T, err, &broken)
	require.Contains(r.T, broken.Reason, mention)
}
