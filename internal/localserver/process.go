// Package localserver starts private servers on loopback, for the demo, the benchmark, the tests and standalone sites.
// They ask for no password unless told to, so any local user can reach them.
package localserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 6 * time.Minute // on a busy machine, a JVM or RabbitMQ needs minutes
	stopTimeout  = 10 * time.Second
)

// Options are what every server takes. The zero value is usable.
type Options struct {
	// Port is used if it is free. Otherwise, or if it is 0, the server gets another.
	Port int
	// Settings come after the defaults, in the form that each Start function states.
	Settings []string
	// Folder is an absolute path that keeps the data of PostgreSQL or Temporal: Close leaves it, and
	// a later start reuses it. If it is empty, the server gets a temporary folder.
	Folder string
}

// Process is a server with a port and a folder.
// On Linux it dies with the program that started it. Its methods are safe for concurrent use.
type Process struct {
	Address string // 127.0.0.1:Port
	Port    int
	Folder  string // data, configuration and log

	name              string
	persistent        bool
	user              *account // nil for the current user
	argv              []string
	env               []string
	stopSignal        syscall.Signal // asks the server to end
	parentDeathSignal syscall.Signal // sent to the server when its parent dies
	ready             func(context.Context) error

	mu      sync.Mutex
	running *os.Process
	exited  chan struct{}
	started time.Time
	logFrom int64 // the log's size at that start
}

// launch makes a server's folder, lets prepare fill in the rest, and waits until the server is ready.
// If it fails, it leaves nothing behind but a persistent folder.
func launch(ctx context.Context, name string, options Options, prepare func(*Process) error) (*Process, error) {
	port, err := FreePort(options.Port)
	if err != nil {
		return nil, err
	}
	folder := options.Folder
	if folder == "" {
		folder, err = os.MkdirTemp("", "tidings-"+name+"-")
	} else {
		err = os.MkdirAll(folder, 0o700)
	}
	if err != nil {
		return nil, err
	}
	p := &Process{
		Address: loopback(port), Port: port, Folder: folder,
		name: name, persistent: options.Folder != "", stopSignal: syscall.SIGTERM, parentDeathSignal: syscall.SIGKILL,
	}
	p.ready = p.probeTCP
	if err := p.firstStart(ctx, prepare); err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", name, err), p.Close())
	}
	return p, nil
}

func (p *Process) firstStart(ctx context.Context, prepare func(*Process) error) error {
	if err := prepare(p); err != nil {
		return err
	}
	return p.Restart(ctx)
}

// Restart stops the server if it runs, starts it on the same port and data, and waits until it is ready.
func (p *Process) Restart(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stop()
	if !becomesFree(p.Port) {
		return fmt.Errorf("another program has taken %s", p.Address)
	}
	if err := p.spawn(); err != nil {
		return err
	}
	if err := p.await(ctx); err != nil {
		p.kill()
		return fmt.Errorf("%w; its log ends:\n%s", err, tail(p.Log()))
	}
	return nil
}

func (p *Process) spawn() error {
	log, err := os.OpenFile(p.path("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	p.started = time.Now()
	p.logFrom, _ = log.Seek(0, io.SeekEnd) // a regular file can seek
	cmd := p.command(context.Background(), p.argv...)
	cmd.Stdout, cmd.Stderr = log, log
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// Linux sends the parent-death signal when the starting thread ends, so keep that thread.
		runtime.LockOSThread()
		defer close(exited)
		err := cmd.Start()
		_ = log.Close() // the server has its own descriptor
		started <- err
		if err != nil {
			return
		}
		_ = cmd.Wait() // an exit by signal is usual; the log explains any other
	}()
	if err := <-started; err != nil {
		return p.explain(err)
	}
	p.running, p.exited = cmd.Process, exited
	return nil
}

func (p *Process) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := p.ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return errors.New("the server exited")
		case <-ctx.Done():
			return fmt.Errorf("the server is not ready (%w): %w", err, ctx.Err())
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// Stop shuts the server down cleanly, and kills it if that takes over ten seconds. The data stays.
func (p *Process) Stop() { p.locked(p.stop) }

// Kill ends the server and its children at once, as a crash would. The data stays.
func (p *Process) Kill() { p.locked(p.kill) }

// Freeze suspends the server and its children: connections stay open and get no answer.
func (p *Process) Freeze() error { return p.ifRunning(freeze) }

// Thaw reverses Freeze.
func (p *Process) Thaw() error { return p.ifRunning(thaw) }

// Close ends the server and removes its folder, unless that is a persistent one.
func (p *Process) Close() error {
	if p.persistent {
		p.Stop()
		return nil
	}
	p.locked(func() { p.end(p.parentDeathSignal) }) // the data need not be left consistent
	return os.RemoveAll(p.Folder)
}

// PID returns the id of the server's main process, or 0 if it is not running.
func (p *Process) PID() (pid int) {
	p.locked(func() {
		if p.alive() {
			pid = p.running.Pid
		}
	})
	return pid
}

// Log returns all that the server has printed, over every restart.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.path("log"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (p *Process) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *Process) ifRunning(do func(*os.Process) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.alive() {
		return fmt.Errorf("%s is not running", p.name)
	}
	return do(p.running)
}

func (p *Process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.running != nil
	}
}

func (p *Process) stop() { p.end(p.stopSignal) }

// end asks the server to exit with a signal, and kills it if it does not.
func (p *Process) end(signal syscall.Signal) {
	defer p.kill()
	if !p.alive() || signal == syscall.SIGKILL {
		return
	}
	if err := thaw(p.running); err != nil { // a frozen server would not handle the signal
		return
	}
	if err := p.running.Signal(signal); err != nil {
		return
	}
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
	}
}

func (p *Process) kill() {
	if p.alive() {
		killTree(p.running)
		<-p.exited
	}
}

func (p *Process) path(name string) string { return filepath.Join(p.Folder, name) }

// tail returns as much of a program's output as fits an error.
func tail(output string) string { return output[max(0, len(output)-2000):] }
