package testsite

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
)

// Process is a command that runs beside the test. One goroutine at a time may control it; any may read its output.
type Process struct {
	runner         *Runner
	args           []string
	input          string
	listens        bool
	stdout, stderr syncBuffer

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts "tidings run" with the given flags, and waits until it listens. A second process of one
// file needs "--listen", FreeAddress(t), unless it runs only a subscriber of the file's own hub: that
// one has no address, and is not waited for.
func (s *Site) Start(flags ...string) *Process {
	s.t.Helper()
	p := s.Spawn(append([]string{"run"}, flags...)...)
	only := slices.Index(flags, "--only") + 1
	p.listens = only == 0 || flags[only] == "hub" || slices.Contains(flags, "--listen")
	if p.listens {
		p.awaitStart(0)
	}
	return p
}

func (p *Process) String() string {
	return filepath.Base(p.runner.program) + " " + strings.Join(p.args, " ")
}

func (p *Process) spawn() {
	t := p.runner.t
	t.Helper()
	cmd := exec.Command(p.runner.program, p.args...)
	cmd.Dir = p.runner.Folder
	cmd.Env = append(os.Environ(), p.runner.env...)
	cmd.SysProcAttr = dieWithParent()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(p.input), &p.stdout, &p.stderr
	cmd.WaitDelay = 10 * time.Second // a daemon may inherit the output and keep it open
	started, exited := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // Linux sends the parent-death signal when the starting thread ends
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		_ = cmd.Wait() // Exit returns the code
	}()
	require.NoError(t, <-started)
	p.cmd, p.exited = cmd, exited
}

// Exit waits until the process ends.
func (p *Process) Exit() Result {
	p.runner.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(p.runner.timeout):
		p.Kill()
		p.runner.t.Fatalf("%s did not end in %v:\n%s", p, p.runner.timeout, p.Log())
	}
	return Result{Stdout: p.Stdout(), Stderr: p.Log(), Code: p.cmd.ProcessState.ExitCode()}
}

// Stop sends SIGTERM, and requires the exit code 0.
func (p *Process) Stop() {
	p.runner.t.Helper()
	p.Thaw()
	p.Signal(syscall.SIGTERM)
	require.Zero(p.runner.t, p.Exit().Code, "the exit code of %s after SIGTERM", p)
}

// Kill ends the process at once, as a crash would.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.exited
}

// Restart stops the process if it runs, and starts the same command again. Its output goes on.
func (p *Process) Restart() {
	p.runner.t.Helper()
	if p.Running() {
		p.Stop()
	}
	starts := p.starts()
	p.spawn()
	if p.listens {
		p.awaitStart(starts)
	}
}

func (p *Process) starts() int { return strings.Count(p.Log(), "listening") }

func (p *Process) awaitStart(earlier int) {
	p.runner.t.Helper()
	testenv.Until(p.runner.t, "tidings run listens", func() bool {
		require.True(p.runner.t, p.Running(), "%s has ended", p)
		return p.starts() > earlier
	})
}

// AwaitLog waits until the process has written some text to its standard error.
func (p *Process) AwaitLog(text string) {
	p.runner.t.Helper()
	testenv.Until(p.runner.t, fmt.Sprintf("%s logs %q", p, text), func() bool { return strings.Contains(p.Log(), text) })
}

// Freeze suspends the process: its connections stay open and give no answer.
func (p *Process) Freeze() {
	p.runner.t.Helper()
	p.Signal(syscall.SIGSTOP)
}

// Thaw reverses Freeze.
func (p *Process) Thaw() {
	p.runner.t.Helper()
	p.Signal(syscall.SIGCONT)
}

// Signal sends a signal to the process, which must be running.
func (p *Process) Signal(signal os.Signal) {
	p.runner.t.Helper()
	require.NoError(p.runner.t, p.cmd.Process.Signal(signal), "%s", p)
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// PID returns the id of the latest start.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns the standard error so far, over every restart.
func (p *Process) Log() string { return p.stderr.String() }

// Stdout returns the standard output so far, over every restart.
func (p *Process) Stdout() string { return p.stdout.String() }

// syncBuffer is a buffer that may be read while it is written.
type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *syncBuffer) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(text)
}

func (t *syncBuffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
