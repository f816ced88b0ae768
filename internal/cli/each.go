package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/tidings/tidings/internal/site"
)

// slowAfter is how long a site may keep the next ones from starting, or their results from being printed.
const slowAfter = 2 * time.Second

// siteRun is a command's work on one of several sites.
type siteRun struct {
	ref  siteRef
	out  bytes.Buffer
	err  error
	done chan struct{}
}

// eachSite calls do for the sites side by side, and returns every failure under its site's name.
// Each call prints through the app that it is given. A sole site's output and error are left as they are.
func (a *app) eachSite(ctx context.Context, refs []siteRef, do func(context.Context, *app, siteRef) error) error {
	if len(refs) == 1 {
		return do(ctx, a, refs[0])
	}
	var terminal sync.Mutex
	var printers sync.WaitGroup
	slots := make(chan struct{}, site.MaxParallel)
	runs := make([]*siteRun, len(refs))
	for i, ref := range refs {
		run := &siteRun{ref: ref, done: make(chan struct{})}
		runs[i] = run
		own := *a
		own.out = &run.out
		own.log = prefixWriter{to: a.log, prefix: ref.title() + ": ", lock: &terminal}
		own.oneOfSeveral = true
		slots <- struct{}{}
		freeSlot := sync.OnceFunc(func() { <-slots })
		slow := time.AfterFunc(slowAfter, freeSlot)
		printers.Go(func() {
			defer close(run.done)
			run.err = do(ctx, &own, ref)
			slow.Stop()
			freeSlot()
			awaitRuns(runs[:i])
			terminal.Lock()
			defer terminal.Unlock()
			a.printRun(run)
		})
	}
	printers.Wait()
	return runFailures(runs)
}

// awaitRuns keeps the output in the sites' order, unless an earlier site is slow.
func awaitRuns(earlier []*siteRun) {
	timeout := time.After(slowAfter)
	for _, run := range earlier {
		select {
		case <-run.done:
		case <-timeout:
			return
		}
	}
}

// printRun prints a site's output under a heading, which is a comment in SQL since plan prints a script.
func (a *app) printRun(run *siteRun) {
	if run.out.Len() > 0 {
		a.say("-- %s --\n%s", run.ref.title(), run.out.Bytes())
	}
}

func runFailures(runs []*siteRun) error {
	var failures []error
	var failed []siteRef
	for _, run := range runs {
		if run.err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", run.ref.title(), run.err))
			failed = append(failed, run.ref)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("failed for %d of %d hubs (%s):\n%w", len(failed), len(runs), siteNames(failed), errors.Join(failures...))
}

// prefixWriter puts a prefix before each write, and lets one writer at a time through.
type prefixWriter struct {
	to     io.Writer
	prefix string
	lock   *sync.Mutex
}

func (w prefixWriter) Write(text []byte) (int, error) {
	w.lock.Lock()
	defer w.lock.Unlock()
	if _, err := w.to.Write(slices.Concat([]byte(w.prefix), text)); err != nil {
		return 0, err
	}
	return len(text), nil
}
