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

// patience bounds a command. It is long because only a failing test spends it.
const patience = 4 * time.Minute

// Process is a command that runs beside the test. One goroutine at a time may control it; any may read its output.
type Process struct {
	site           *Site
	args           []string
	input          string
	listens        bool
	stdout, stderr transcript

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
	if p.listens = only == 0 || flags[only] == "hub" || slices.Contains(flags, "--listen"); p.listens {
		p.awaitStart(0)
	}
	return p
}

// Spawn starts any command, such as "tail", and waits for nothing.
func (s *Site) Spawn(args ...string) *Process {
	s.t.Helper()
	p := &Process{site: s, args: args}
	p.spawn()
	s.t.Cleanup(func() {
		if p.Kill(); s.t.Failed() {
			log := p.Log()
			s.t.Logf("the log of %s of %s ends:\n%s", p, s.Hub, log[max(0, len(log)-4000):])
		}
	})
	return p
}

func (p *Process) String() string { return fmt.Sprint("tidings ", strings.Join(p.args, " ")) }

func (p *Process) spawn() {
	t := p.site.t
	t.Helper()
	cmd := exec.Command(Program(t), p.args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = filepath.Dir(p.site.Path), append(os.Environ(), p.site.env...), dieWithParent()
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = strings.NewReader(p.input), &p.stdout, &p.stderr, 10*time.Second
	started, exited := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // Linux sends the parent-death signal when the starting thread ends
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // Exit tells the code
		}
	}()
	require.NoError(t, <-started)
	p.cmd, p.exited = cmd, exited
}

// Exit waits until the process ends.
func (p *Process) Exit() Result {
	p.site.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.Kill()
		p.site.t.Fatalf("%s did not end in %v:\n%s", p, patience, p.Log())
	}
	return Result{p.Stdout(), p.Log(), p.cmd.ProcessState.ExitCode()}
}

// Stop sends SIGTERM, and requires the exit code 0.
func (p *Process) Stop() {
	p.site.t.Helper()
	p.Thaw()
	p.Signal(syscall.SIGTERM)
	require.Zero(p.site.t, p.Exit().Code, "the exit code of %s after SIGTERM", p)
}

// Kill ends the process at once, as a crash would.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.exited
}

// Restart stops the process if it runs, and starts the same command again. Its output goes on.
func (p *Process) Restart() {
	p.site.t.Helper()
	if p.Running() {
		p.Stop()
	}
	starts := p.starts()
	if p.spawn(); p.listens {
		p.awaitStart(starts)
	}
}

func (p *Process) starts() int { return strings.Count(p.Log(), "listening") }

func (p *Process) awaitStart(earlier int) {
	p.site.t.Helper()
	testenv.Until(p.site.t, "tidings run listens", func() bool {
		require.True(p.site.t, p.Running(), "%s has ended", p)
		return p.starts() > earlier
	})
}

// AwaitLog waits until the process has written some text to its standard error.
func (p *Process) AwaitLog(text string) {
	p.site.t.Helper()
	testenv.Until(p.site.t, fmt.Sprintf("%s logs %q", p, text), func() bool { return strings.Contains(p.Log(), text) })
}

// Freeze suspends the process: its connections stay open and give no answer.
func (p *Process) Freeze() { p.site.t.Helper(); p.Signal(syscall.SIGSTOP) }

// Thaw reverses Freeze.
func (p *Process) Thaw() { p.site.t.Helper(); p.Signal(syscall.SIGCONT) }

// Signal sends a signal to the process, which must be running.
func (p *Process) Signal(signal os.Signal) {
	p.site.t.Helper()
	require.NoError(p.site.t, p.cmd.Process.Signal(signal), "%s", p)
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

// transcript is a buffer that may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(text)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
