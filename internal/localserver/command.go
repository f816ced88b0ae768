package localserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

const unprivileged = "nobody"

type account struct{ uid, gid int }

// dropRoot makes the server run as the unprivileged user if this process is root's. It suits servers that refuse
// root, and those that would change user themselves, which cancels the parent-death signal.
func (p *Process) dropRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	found, err := user.Lookup(unprivileged)
	if err != nil {
		return fmt.Errorf("the server must not run as root; add the user %q or run as another user: %w", unprivileged, err)
	}
	uid, uidErr := strconv.Atoi(found.Uid)
	gid, gidErr := strconv.Atoi(found.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	p.user = &account{uid: uid, gid: gid}
	return p.chown(p.Folder)
}

func (p *Process) chown(path string) error {
	if p.user == nil {
		return nil
	}
	return os.Lchown(path, p.user.uid, p.user.gid)
}

// write puts lines into a file in the server's folder, which only the server's user can read.
func (p *Process) write(name string, lines ...string) error {
	if err := os.WriteFile(p.path(name), []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		return err
	}
	return p.chown(p.path(name))
}

func (p *Process) command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = p.Folder
	cmd.SysProcAttr = attributes(p.user, p.parentDeathSignal)
	cmd.Cancel = func() error {
		killTree(cmd.Process)
		return nil
	}
	// Variables meant for the user's own servers must not affect this one.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"PG", "TEMPORAL_", "MYSQL_", "MARIADB_", "OPENSEARCH_PATH", "RABBITMQ_", "ERL_"},
			func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
	cmd.Env = append(append(cmd.Env, "HOME="+p.Folder, "TMPDIR="+p.Folder), p.env...)
	return cmd
}

// run runs one of the server's tools to its end, as the server's user, and returns its output.
func (p *Process) run(ctx context.Context, input []byte, argv ...string) ([]byte, error) {
	runtime.LockOSThread() // as in spawn
	defer runtime.UnlockOSThread()
	var stderr strings.Builder
	cmd := p.command(ctx, argv...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		cause := errors.Join(ctx.Err(), p.explain(err))
		return nil, fmt.Errorf("%s: %w\n%s", filepath.Base(argv[0]), cause, tail(string(output)+stderr.String()))
	}
	return output, nil
}

// explain adds the remedy to a permission error of the unprivileged user.
func (p *Process) explain(err error) error {
	if p.user != nil && errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; the user %q must be able to reach the program and %s: "+
			"keep TIDINGS_TOOLS, TMPDIR and any data folder where it can read",
			err, unprivileged, p.Folder)
	}
	return err
}

// prefixed returns the settings, each with the prefix in front.
func prefixed(prefix string, settings ...string) []string {
	flags := make([]string, len(settings))
	for i, setting := range settings {
		flags[i] = prefix + setting
	}
	return flags
}
