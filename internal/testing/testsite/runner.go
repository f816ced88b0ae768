package testsite

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// defaultTimeout bounds a command or a request. It is long because only a failing test waits that long.
const defaultTimeout = 4 * time.Minute

// Runner runs the commands of one program. Every process that it starts ends with the test.
type Runner struct {
	Folder string // where commands run

	t       testing.TB
	program string
	env     []string
	timeout time.Duration
}

// NewRunner returns a runner of the program at a path, with a new folder.
func NewRunner(t testing.TB, program string) Runner {
	return Runner{Folder: t.TempDir(), t: t, program: program, timeout: defaultTimeout}
}

// Result is what a command did. Its Code is -1 if a signal ended it.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Output returns all that the command printed.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// Run runs a command to its end, whatever its exit code.
func (r *Runner) Run(args ...string) Result {
	r.t.Helper()
	return r.Pipe("", args...)
}

// Pipe is Run with text on the command's standard input.
func (r *Runner) Pipe(input string, args ...string) Result {
	r.t.Helper()
	p := &Process{runner: r, args: args, input: input}
	p.spawn()
	return p.Exit()
}

// Must runs a command that has to succeed, and returns its standard output.
func (r *Runner) Must(args ...string) string {
	r.t.Helper()
	result := r.Run(args...)
	require.Zero(r.t, result.Code, "%s %s:\n%s", r.program, strings.Join(args, " "), result.Output())
	return result.Stdout
}

// Spawn starts any command, such as "tail", and waits for nothing. A failed test shows the end of its log.
func (r *Runner) Spawn(args ...string) *Process {
	r.t.Helper()
	p := &Process{runner: r, args: args}
	p.spawn()
	r.t.Cleanup(func() {
		p.Kill()
		if r.t.Failed() {
			log := p.Log()
			r.t.Logf("the log of %s in %s ends:\n%s", p, r.Folder, log[max(0, len(log)-4000):])
		}
	})
	return p
}
