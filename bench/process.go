package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// command runs a program to its end in the lab's folder.
func (l *lab) command(ctx context.Context, argv ...string) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.WaitDelay = l.folder, time.Second // a daemon may inherit the output and keep it open
	if output, err := cmd.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("%s %s: %w\n%s", filepath.Base(argv[0]), argv[1], err, ending(output))
	}
	return nil
}

func (l *lab) must(argv ...string) { l.check(l.command(l.ctx, argv...)) }

func (l *lab) write(name, text string) {
	l.check(os.WriteFile(filepath.Join(l.folder, name), []byte(text), 0o600))
}

func ending(output []byte) []byte { return output[max(len(output)-3000, 0):] }

// process is a program that runs beside a scenario, which fails if it ends by itself.
type process struct {
	pid  int
	stop func()
}

func (l *lab) spawn(argv ...string) *process {
	log, err := os.CreateTemp(l.folder, "log")
	l.check(err)
	defer func() { _ = log.Close() }()
	ctx, cancel := context.WithCancel(l.ctx)
	ended := make(chan struct{})
	p := &process{stop: func() { cancel(); <-ended }}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = l.folder, log, log, 20*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	l.check(cmd.Start())
	p.pid = cmd.Process.Pid
	go func() {
		defer close(ended)
		if _ = cmd.Wait(); ctx.Err() == nil {
			l.fail(fmt.Errorf("%s ended: %s", filepath.Base(argv[0]), cmd.ProcessState))
		}
	}()
	l.cleanup(func() {
		if p.stop(); !errors.Is(context.Cause(l.ctx), errFinished) {
			output, _ := os.ReadFile(log.Name())
			fmt.Fprintf(os.Stderr, "The log of %s ends:\n%s", filepath.Base(argv[0]), ending(output))
		}
	})
	return p
}
