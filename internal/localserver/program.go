package localserver

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// MissingError says that a server's program is not installed.
type MissingError struct {
	Program string
	Goal    string // the argument with which deploy/setup.sh gets it
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s is not on PATH or in %s; %s, or run deploy/setup.sh %s in tidings' archive or source folder",
		e.Program, ToolsFolder(), cmp.Or(installHints[e.Program], "install it"), e.Goal)
}

var installHints = map[string]string{
	"postgres":  "install the package postgresql (apt, conda-forge or Homebrew)",
	"mosquitto": "install the package mosquitto (apt, conda-forge or Homebrew)",
	"temporal":  "install the Temporal CLI (temporalio-cli on conda-forge, or see https://docs.temporal.io/cli)",
}

// Require returns a *MissingError unless a program of the demo and of standalone is installed.
func Require(name string) error {
	_, err := find(name, "demo")
	return err
}

// ToolsFolder returns the folder that deploy/setup.sh fills, with one subfolder for each package.
// Root's is outside its home, which the unprivileged user cannot read.
func ToolsFolder() string {
	if folder := os.Getenv("TIDINGS_TOOLS"); folder != "" {
		return folder
	}
	if os.Geteuid() == 0 {
		return "/opt/tidings-tools"
	}
	return filepath.Join(os.Getenv("HOME"), ".cache", "tidings-tools")
}

// Program returns the absolute path of a program that only tests need, or a *MissingError.
func Program(name string) (string, error) { return find(name, "test") }

// find returns a program's absolute path. deploy/setup.sh looks in the same places.
func find(name, goal string) (string, error) {
	candidates := []string{name}
	for _, pattern := range []string{
		"/usr/lib/postgresql/[1-9][0-9]/bin",
		"/usr/sbin",
		filepath.Join(ToolsFolder(), "*", "bin"),
		filepath.Join(ToolsFolder(), "*", "sbin"),
	} {
		matches, _ := filepath.Glob(filepath.Join(pattern, name)) // a malformed pattern matches nothing
		slices.Reverse(matches)                                   // the newest version first
		candidates = append(candidates, matches...)
	}
	for _, candidate := range candidates {
		path, err := exec.LookPath(candidate)
		// MariaDB installs a link named mysqld.
		if err == nil && (name != "mysqld" || filepath.Base(resolved(path)) != "mariadbd") {
			return filepath.Abs(path)
		}
	}
	return "", &MissingError{Program: name, Goal: goal}
}

// resolved follows links. Run a program by its unresolved path: Redis, for one, acts on the name it is called by.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}
