package writer_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// Pass -rapid.seed and -rapid.checks to search further.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "25")
	_ = flag.Set("rapid.nofailfile", "true")
	testenv.Main(m)
}

var ctx = context.Background()

const tables = `
	CREATE TABLE pupil (id int PRIMARY KEY, name text CONSTRAINT polite CHECK (name <> 'bad'), active bool, own text);
	CREATE TABLE desk (seat int PRIMARY KEY, name text CHECK (name <> 'bad'), card text CHECK (card <> 'bad'), active bool);
	CREATE TABLE member (id int, club text, name text CHECK (name <> 'bad'), PRIMARY KEY (id, club));
	CREATE TABLE pass (seat int PRIMARY KEY, name text NOT NULL CHECK (name <> 'bad'), card text NOT NULL CHECK (card <> 'bad'));
	CREATE TABLE locker (id int PRIMARY KEY, seat int UNIQUE);
	CREATE TABLE org (id int PRIMARY KEY, up int REFERENCES org)`

// database is a real target, with a way to read it that has none of the engine's code.
type database struct {
	target.Target
	sql  *testenv.Session
	rows func(table, columns string) []string
	wipe func()
}

func openPostgres(t *testing.T) database {
	db := testenv.Postgres(t)
	to, err := postgres.New(db.URL)
	require.NoError(t, err)
	t.Cleanup(to.Close)
	sql := db.Session()
	sql.Exec(tables)
	return database{Target: to, sql: sql,
		rows: func(table, columns string) []string {
			return strings.Fields(sql.Text(fmt.Sprintf("SELECT %s FROM %s ORDER BY 1",
				strings.ReplaceAll(columns, "active", "active::text"), table)))
		},
		wipe: func() { sql.Exec("DELETE FROM pupil; DELETE FROM desk; DELETE FROM member; DELETE FROM pass") },
	}
}

// rule takes columns as "name" or "name=expression".
func rule(entity, table string, columns ...string) config.Rule {
	r := config.Rule{Entity: entity, Table: table}
	for _, c := range columns {
		name, value, renamed := strings.Cut(c, "=")
		if !renamed {
			value = name
		}
		r.Columns = append(r.Columns, config.Column{Name: name, Value: value})
	}
	return r
}

func with(r config.Rule, change func(*config.Rule)) config.Rule {
	change(&r)
	return r
}

func keyed(r config.Rule, key ...string) config.Rule {
	return with(r, func(r *config.Rule) { r.Key = key })
}

func soft(r config.Rule) config.Rule {
	return with(r, func(r *config.Rule) {
		r.Delete = config.DeleteSoft
		r.Deleted = []config.Column{{Name: "active", Value: "false"}}
	})
}

var copyPupil = keyed(rule("pupil", "pupil", "id", "name"), "id")

// rig is a subscriber whose steps a test takes one by one.
type rig struct {
	t require.TestingT
	database
	hub    *hub
	engine *writer.Engine
	bulk   bool
}

var subscribers atomic.Int64

func newRig(t require.TestingT, db database, rules ...config.Rule) *rig {
	r := &rig{t: t, database: db, hub: newHub()}
	r.engine = writer.New(config.Subscriber{Name: fmt.Sprint("s", subscribers.Add(1)), Rules: rules}, r.hub, db.Target)
	_, err := r.engine.View(ctx)
	require.NoError(t, err)
	return r
}

// loaded returns a subscriber of PostgreSQL that has caught up with some records.
func loaded(t *testing.T, rules []config.Rule, records ...record) *rig {
	r := newRig(t, openPostgres(t), rules...)
	r.sync(records...)
	return r
}

func (r *rig) changeRules(rules ...config.Rule) {
	r.engine = writer.New(config.Subscriber{Name: r.engine.Def.Name, Rules: rules}, r.hub, r.Target)
	r.setBulk(r.bulk)
}

// setBulk makes every delivery a bulk step, under the current rules and later ones.
func (r *rig) setBulk(bulk bool) {
	r.bulk = bulk
	if bulk {
		r.engine.SetBulkRecords(1)
	}
}

func (r *rig) state() writer.State {
	s, err := r.engine.State(ctx)
	require.NoError(r.t, err)
	return s
}

// step does what a follower would do next, and reports whether there was anything.
func (r *rig) step() (busy bool, err error) {
	s := r.state()
	next, err := client.Fetch(ctx, r.engine.Feed, wire.Query{View: r.engine.Reads(), Cursor: s.Cursor})
	switch {
	case s.Outdated || errors.Is(err, wire.ErrGone):
		err = r.engine.Reload(ctx, s)
	case err != nil:
	case next.Cursor != s.Cursor:
		_, err = r.engine.Apply(ctx, s, next.Delivery)
	case s.Sweep != nil:
		_, err = r.engine.Sweep(ctx, s)
	case s.Retry.Urgent:
		_, err = r.engine.Retry(ctx, s)
	default:
		return false, nil
	}
	return true, err
}

// sync commits any changes as one batch, and takes steps until none is due.
func (r *rig) sync(changes ...record) {
	if len(changes) > 0 {
		r.hub.commit(changes...)
	}
	for steps, busy := 0, true; busy; steps++ {
		var err error
		busy, err = r.step()
		if !errors.Is(err, target.ErrStale) {
			require.NoError(r.t, err)
		}
		require.Less(r.t, steps, 500, "the subscriber does not come to rest")
	}
}

// deliver applies messages without moving the cursor.
func (r *rig) deliver(messages ...wire.Message) writer.Result {
	s := r.state()
	result, err := r.engine.Apply(ctx, s, wire.Delivery{Messages: messages, Cursor: s.Cursor, Batch: s.Batch})
	require.NoError(r.t, err)
	return result
}

func (r *rig) expect(table, columns string, want ...string) {
	require.ElementsMatch(r.t, want, r.rows(table, columns), "table %s", table)
}

// parked also checks that the state's count agrees with the books.
func (r *rig) parked() (list []writer.Parked) {
	for p, err := range r.engine.Parked(ctx) {
		require.NoError(r.t, err)
		list = append(list, p)
	}
	require.Len(r.t, list, r.state().Parked)
	return list
}

var errCrash = errors.New("crashed between the rows and the notes")

// loose takes a real target's atomicity away, as a search cluster has none: rows are committed as
// they are written, and a crash may then lose the notes.
type loose struct {
	target.Target
	crash bool // after the next write
}

func (*loose) Atomic() bool { return false }

func (l *loose) Begin(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	tx, err := l.Target.Begin(ctx, subscriber, step)
	return looseTx{tx, l}, err
}

type looseTx struct {
	target.Tx
	of *loose
}

func (x looseTx) Write(ctx context.Context, writes []target.Write) ([]target.Refusal, error) {
	at, err := x.of.Checkpoint(ctx, "rows")
	if err != nil {
		return nil, err
	}
	tx, err := x.of.Target.Begin(ctx, "rows", at.Step)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback(ctx)
	refusals, err := tx.Write(ctx, writes)
	if err != nil {
		return refusals, err
	}
	if err := tx.Commit(ctx, nil, []byte("{}")); err != nil {
		return refusals, err
	}
	if x.of.crash {
		x.of.crash = false
		err = errCrash
	}
	return refusals, err
}

func openLoose(t *testing.T) database {
	db := openPostgres(t)
	db.Target = &loose{Target: db.Target}
	return db
}
