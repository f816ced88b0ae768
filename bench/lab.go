package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// run is what the scenarios of one invocation share.
type run struct {
	root   string // the folder of all temporary files
	scale  float64
	parts  map[string][]string // by scenario: the only parts to run
	done   map[string]bool
	failed []string

	// What backlog and lone have measured, for others to compare with.
	plainRate   float64
	plainMedian time.Duration
}

// lab is to a scenario what testing.T is to a test: a failed check ends it, and what it started is
// then cleaned up. Each has servers of its own, so that none inherits another's vacuum or history.
type lab struct {
	testing.TB // nil; harness.go has the methods that are called
	*run
	ctx      context.Context
	fail     context.CancelCauseFunc
	name     string
	cleanups []func()
	beside   sync.WaitGroup
	watched  map[*testsite.Process]bool // the scenario fails if one of these ends
}

var errFinished = errors.New("finished")

// once runs a scenario and cleans up after it, unless it has run already.
func (r *run) once(ctx context.Context, name string, do func(*lab)) {
	if r.done[name] || ctx.Err() != nil {
		return
	}
	r.done[name] = true
	l := &lab{run: r, name: name, watched: map[*testsite.Process]bool{}}
	l.ctx, l.fail = context.WithCancelCause(ctx)
	l.beside.Go(func() {
		do(l)
		l.fail(errFinished)
	})
	l.beside.Wait()
	for _, cleanup := range slices.Backward(l.cleanups) {
		l.beside.Go(cleanup) // a failed check ends its goroutine
		l.beside.Wait()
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
func (l *lab) part(name string, do func(*lab)) {
	only := l.parts[l.name]
	if only == nil || slices.Contains(only, name) {
		l.once(l.ctx, l.name+": "+name, do)
	}
}

func (r *run) checkPartsRan() error {
	for name, parts := range r.parts {
		for _, part := range parts {
			if !r.done[name+": "+part] {
				return fmt.Errorf("the scenario %s has no part %q; write it as the scenario's report does", name, part)
			}
		}
	}
	return nil
}

// check ends the scenario on an error. Call it only in the scenario's goroutine or one of l.beside.
func (l *lab) check(err error) {
	if err != nil {
		l.fail(err)
		runtime.Goexit()
	}
}

func (l *lab) require(condition bool, format string, args ...any) {
	if !condition {
		l.check(fmt.Errorf(format, args...))
	}
}

func (l *lab) report(figure, format string, args ...any) {
	fmt.Printf("| %s | %s | %s |\n", l.name, figure, fmt.Sprintf(format, args...))
}

// size scales a number of rows or changes, to whole transactions.
func (l *lab) size(n int) int { return max(l.count(n)/100*100, 100) }

func (l *lab) count(n int) int { return max(int(float64(n)*l.scale), 4) }

func (l *lab) span(d time.Duration) time.Duration { return time.Duration(float64(d) * l.scale) }

func (l *lab) sleep(d time.Duration) { l.check(sleep.For(l.ctx, d)) }

// timeout bounds every wait.
func (l *lab) timeout() time.Duration { return max(l.span(15*time.Minute), 2*time.Minute) }

// until polls a condition at a fixed interval, which bounds the error of a measurement.
func (l *lab) until(what string, every time.Duration, condition func() bool) {
	deadline := time.Now().Add(l.timeout())
	for !condition() {
		l.require(time.Now().Before(deadline), "gave up waiting until %s", what)
		for p := range l.watched {
			l.require(p.Running(), "%s has ended", p)
		}
		l.sleep(every)
	}
}

// watch makes waits fail as soon as a process ends by itself.
func (l *lab) watch(p *testsite.Process) *testsite.Process {
	l.watched[p] = true
	return p
}

// terminate ends a watched process with SIGTERM, whatever its exit code.
func (l *lab) terminate(p *testsite.Process) {
	delete(l.watched, p)
	p.Signal(syscall.SIGTERM)
	p.Exit()
}

// timed returns how long something takes.
func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}
