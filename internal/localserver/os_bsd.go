//go:build unix && !linux

package localserver

import (
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// dieWithParent does nothing: macOS has no parent-death signal.
func dieWithParent(*syscall.SysProcAttr, syscall.Signal) {}

func children(parent int) (pids []int) {
	output, _ := exec.Command("pgrep", "-P", strconv.Itoa(parent)).Output() // it fails when there are none
	for field := range strings.FieldsSeq(string(output)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func isAlive(pid int) bool { return syscall.Kill(pid, 0) == nil }
