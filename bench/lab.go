package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tidings/tidings/internal/localserver"
)

// run is what the scenarios of one invocation share.
type run struct {
	program, root string
	scale         float64
	done          map[string]bool
	failed        []string

	// What backlog and lone have measured, for others to compare with.
	plainRate   float64
	plainMedian time.Duration
}

// lab is to a scenario what testing.T is to a test: a failed check ends it, and what it started is
// then cleaned up. Each has servers of its own, so that none inherits another's vacuum or history.
type lab struct {
	*run
	ctx      context.Context
	fail     context.CancelCauseFunc
	name     string
	folder   string
	cleanups []func()
	beside   sync.WaitGroup
}

var errFinished = errors.New("finished")

func (r *run) once(ctx context.Context, name string, do func(*lab)) {
	if r.done[name] || ctx.Err() != nil {
		return
	}
	r.done[name] = true
	l := &lab{run: r, name: name}
	l.ctx, l.fail = context.WithCancelCause(ctx)
	l.beside.Go(func() {
		var err error
		l.folder, err = os.MkdirTemp(r.root, "")
		l.check(err)
		do(l)
		l.fail(errFinished)
	})
	l.beside.Wait()
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
	err := context.Cause(l.ctx)
	if missing, ok := errors.AsType[*localserver.MissingError](err); ok {
		l.report("not measured", "%s is not installed", missing.Program)
	} else if !errors.Is(err, errFinished) && ctx.Err() == nil {
		r.failed = append(r.failed, name)
		l.report("**failed**", "see the standard error")
		fmt.Fprintf(os.Stderr, "%s: %s\n", name, err)
	}
}

// part runs a piece of a scenario in a lab of its own. The scenario goes on if it fails.
func (l *lab) part(name string, do func(*lab)) { l.once(l.ctx, l.name+": "+name, do) }

// check ends the scenario on an error. Call it only in the scenario's goroutine or one of l.beside.
func (l *lab) check(err error) {
	if err != nil {
		l.fail(err)
		runtime.Goexit()
	}
}

func (l *lab) require(holds bool, format string, args ...any) {
	if !holds {
		l.check(fmt.Errorf(format, args...))
	}
}

func (l *lab) cleanup(do func()) { l.cleanups = append(l.cleanups, do) }

func (l *lab) report(figure, format string, args ...any) {
	fmt.Printf("| %s | %s | %s |\n", l.name, figure, fmt.Sprintf(format, args...))
}

// size scales a number of rows or changes, to whole transactions.
func (l *lab) size(n int) int { return max(l.count(n)/100*100, 100) }

func (l *lab) count(n int) int { return max(int(float64(n)*l.scale), 4) }

func (l *lab) span(d time.Duration) time.Duration { return time.Duration(float64(d) * l.scale) }

func (l *lab) sleep(d time.Duration) {
	select {
	case <-l.ctx.Done():
		l.check(l.ctx.Err())
	case <-time.After(d):
	}
}

const patience = 15 * time.Minute

// until polls a condition.
func (l *lab) until(what string, every time.Duration, holds func() bool) {
	for end := time.Now().Add(max(l.span(patience), 2*time.Minute)); !holds(); l.sleep(every) {
		l.require(time.Now().Before(end), "gave up waiting until %s", what)
	}
}

// timed returns how long something takes.
func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}
