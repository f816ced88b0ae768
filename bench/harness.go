package main

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// These methods are the part of testing.TB that packages testenv and testsite use.

func (l *lab) Name() string { return l.name }

func (l *lab) Context() context.Context { return l.ctx }

func (l *lab) Helper() {}

func (l *lab) Cleanup(do func()) { l.cleanups = append(l.cleanups, do) }

func (l *lab) TempDir() string {
	folder, err := os.MkdirTemp(l.root, "")
	l.check(err)
	l.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

func (l *lab) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (l *lab) Errorf(format string, args ...any) { l.fail(fmt.Errorf(format, args...)) }

func (l *lab) Fatalf(format string, args ...any) { l.check(fmt.Errorf(format, args...)) }

func (l *lab) FailNow() { l.check(errors.New("failed")) }

func (l *lab) Failed() bool {
	cause := context.Cause(l.ctx)
	return cause != nil && !errors.Is(cause, errFinished)
}

// Skipf ends the scenario with the error among its arguments, which names the program that is not installed.
func (l *lab) Skipf(format string, args ...any) {
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			l.check(err)
		}
	}
	l.Fatalf(format, args...)
}
