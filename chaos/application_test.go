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
	pupils  = 3000
	schools = 4
	writers = 3
)

// application writes to the source directly. Its writers share no row, so that nothing but capture or
// a fault of the source itself can block or fail one.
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
	for _, c := range a.rig.copies() {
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
		time.Sleep(time.Duration(20+w.dice.IntN(100)) * time.Millisecond)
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
	switch w.dice.IntN(20) {
	case 0, 1:
		end = "ROLLBACK"
	case 2:
		script += "; SAVEPOINT s; " + w.statement() + "; ROLLBACK TO s"
	case 3: // later transactions commit, and are taken, before this one
		slow = time.Duration(w.dice.IntN(1500)) * time.Millisecond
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
	id, region, school := key(), []string{"north", "south"}[w.dice.IntN(2)], w.dice.IntN(schools)
	if w.dice.IntN(3) == 0 { // a few records change all the time
		id = 1 + w.number + writers*w.dice.IntN(5)
	}
	w.serial++
	switch roll := w.dice.IntN(100); {
	case roll < 35:
		return fmt.Sprintf(`UPDATE pupil SET region = '%s', school = %d, serial = %d WHERE id = %d`, region, school, w.serial, id)
	case roll < 45:
		return fmt.Sprintf(w.rig.engine.rekey, key(), w.serial, id)
	case roll < 55:
		return fmt.Sprintf(`DELETE FROM pupil WHERE id = %d`, id)
	case roll < 80:
		return fmt.Sprintf(w.rig.engine.insert, id, region, school, w.serial)
	case roll < 81:
		ids := make([]string, 100)
		for i := range ids {
			ids[i] = strconv.Itoa(id + writers*i)
		}
		return fmt.Sprintf(`UPDATE pupil SET serial = %d WHERE id IN (%s)`, w.serial, strings.Join(ids, ", "))
	}
	return fmt.Sprintf(`UPDATE pupil SET serial = %d WHERE id = %d`, w.serial, id)
}
