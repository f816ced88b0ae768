//go:build unix

package chaos

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/testing/testenv"
)

const (
	pupils  = 600
	schools = 4
	clubs   = 8
	players = 60
	writers = 3
)

var regions = []string{"north", "south"}

// application writes to the source directly. Every write gives a row a higher serial. Its writers share no row,
// so that nothing but capture or a fault of the source itself can block or fail one.
type application struct {
	rig     *rig
	pool    *sql.DB
	pause   sync.RWMutex
	commits atomic.Int64
	outages atomic.Int64 // odd while the source is killed or frozen
	stop    func()
}

func (r *rig) startApplication(seed uint64) *application {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	a := &application{rig: r, pool: r.source.Pool(), stop: func() { cancel(); running.Wait() }}
	a.pool.SetMaxIdleConns(0) // so that hanging up ends a transaction
	for n := range writers {
		w := &writer{application: a, number: n, dice: rand.New(rand.NewPCG(seed, uint64(n+1)))}
		running.Go(func() { w.run(ctx) })
	}
	r.Cleanup(a.stop)
	return a
}

// check holds the writers while the targets are compared. Equal targets must also come to be reported as such.
func (a *application) check() {
	a.rig.Helper()
	a.pause.Lock()
	defer a.pause.Unlock()
	a.rig.converges()
	a.rig.audit()
	if a.rig.isFull() {
		a.rig.requireEveryEvent()
	}
	for _, c := range a.rig.replicas {
		testenv.Until(a.rig, c.name+" passes status --check", func() bool { return c.node.Run("status", "--check").Code == 0 })
	}
}

type writer struct {
	*application
	number int
	dice   *rand.Rand
	serial int
	conn   *sql.Conn
	opened int64 // the count of outages when it connected
}

func (w *writer) run(ctx context.Context) {
	for ctx.Err() == nil {
		w.pause.RLock()
		err := w.transact(ctx)
		w.pause.RUnlock()
		if err != nil {
			if ctx.Err() == nil && w.opened%2 == 0 && w.opened == w.outages.Load() {
				assert.NoError(w.rig, err, "a write of the application has failed")
			}
			w.hangUp()
		}
		time.Sleep(time.Duration(20+w.dice.IntN(300)) * time.Millisecond)
	}
	w.hangUp()
}

func (w *writer) hangUp() {
	if w.conn != nil {
		_ = w.conn.Close()
		w.conn = nil
	}
}

func (w *writer) transact(ctx context.Context) (err error) {
	script, end, slow := w.rig.engine.begin, "COMMIT", time.Duration(0)
	for range 1 + w.dice.IntN(4) {
		script += "; " + w.statement()
	}
	if w.rig.isFull() {
		script += "; " + w.event() + w.ownStatement()
	}
	switch w.dice.IntN(20) {
	case 0, 1:
		end = "ROLLBACK"
	case 2:
		script += "; SAVEPOINT s; " + w.statement() + "; ROLLBACK TO s"
	case 3: // later transactions commit, and are taken, before this one
		slow = time.Duration(w.dice.IntN(1000)) * time.Millisecond
	}
	if now := w.outages.Load(); w.conn == nil || w.opened != now {
		w.hangUp()
		w.opened = now
		w.conn, err = w.pool.Conn(ctx)
		if err != nil {
			return err
		}
	}
	if _, err := w.conn.ExecContext(ctx, script); err != nil {
		return err
	}
	time.Sleep(slow)
	if _, err := w.conn.ExecContext(ctx, end); err != nil {
		return err
	}
	if end == "COMMIT" {
		w.commits.Add(1)
	}
	return nil
}

func (w *writer) statement() string {
	key := func() int { return 1 + w.number + writers*w.dice.IntN(pupils/writers) }
	id, region, school := key(), w.region(), w.dice.IntN(schools)
	if w.dice.IntN(3) == 0 { // a few records change all the time
		id = 1 + w.number + writers*w.dice.IntN(5)
	}
	w.serial++
	switch roll := w.dice.IntN(100); {
	case roll < 35:
		return fmt.Sprintf(`UPDATE pupil SET region = '%s', school = %d, serial = %d WHERE id = %d`, region, school, w.serial, id)
	case roll < 45:
		return fmt.Sprintf(w.rig.engine.rekey, "pupil", key(), w.serial, id)
	case roll < 55:
		return fmt.Sprintf(`DELETE FROM pupil WHERE id = %d`, id)
	case roll < 80:
		return w.insert("pupil", fmt.Sprintf(`VALUES (%d, '%s', %d, %d)`, id, region, school, w.serial))
	case roll < 81:
		ids := make([]string, 100)
		for i := range ids {
			ids[i] = strconv.Itoa(id + writers*i)
		}
		return fmt.Sprintf(`UPDATE pupil SET serial = %d WHERE id IN (%s)`, w.serial, strings.Join(ids, ", "))
	}
	return fmt.Sprintf(`UPDATE pupil SET serial = %d WHERE id = %d`, w.serial, id)
}

func (w *writer) region() string { return regions[w.dice.IntN(len(regions))] }

func (w *writer) insert(table, rows string) string {
	return fmt.Sprintf(w.rig.engine.insert, table, rows)
}

// event emits a plain, a scheduled or a merged event. Its note in emitted commits if and only if the event does.
func (w *writer) event() string {
	w.serial++
	deliverAt, mergeKey := "NULL", "NULL"
	switch w.dice.IntN(8) {
	case 0:
		deliverAt = w.rig.engine.soon
	case 1:
		mergeKey = "'digest'"
	}
	waits := deliverAt != "NULL" || mergeKey != "NULL"
	return fmt.Sprintf(`INSERT INTO emitted VALUES ('%s', '%s', %t, %s('notice', '%[2]s', '{"tag": "%[1]s"}', %[5]s, %[6]s))`,
		fmt.Sprintf("tag-%d-%d", w.number, w.serial), w.region(), waits, w.rig.engine.emit, deliverAt, mergeKey)
}

// ownStatement writes to tables that only this writer uses, since a foreign key's locks would make others wait.
func (w *writer) ownStatement() string {
	switch w.number {
	case 0:
		return "; " + w.rig.kid.statement(w.dice)
	case 1:
		return "; " + w.clubStatement()
	}
	return ""
}

// clubStatement enrols players, or changes a club in a way that cascades to them.
func (w *writer) clubStatement() string {
	club := w.dice.IntN(clubs)
	w.serial++
	switch w.dice.IntN(12) {
	case 0:
		return fmt.Sprintf(`DELETE FROM club WHERE id = %d`, club)
	case 1:
		return fmt.Sprintf(w.rig.engine.rekey, "club", w.dice.IntN(clubs), w.serial, club)
	case 2, 3:
		return fmt.Sprintf(`UPDATE club SET region = '%s', serial = %d WHERE id = %d`, w.region(), w.serial, club)
	}
	return w.insert("club", fmt.Sprintf(`VALUES (%d, '%s', %d)`, club, w.region(), w.serial)) + "; " +
		w.insert("player", fmt.Sprintf(`SELECT %d, id, region FROM club WHERE id = %d`, w.dice.IntN(players), club))
}
