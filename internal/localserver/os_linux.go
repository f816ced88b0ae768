package localserver

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
)

func dieWithParent(attr *syscall.SysProcAttr, signal syscall.Signal) { attr.Pdeathsig = signal }

func children(parent int) (pids []int) {
	entries, _ := os.ReadDir("/proc") // without /proc, only the main process is known
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if _, itsParent := status(pid); itsParent == parent {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// isAlive counts a zombie as dead: in a container, there may be no init process to reap orphans.
func isAlive(pid int) bool {
	state, _ := status(pid)
	return state != "" && state != "Z"
}

// status returns a process's state and parent as proc(5) gives them, or zero values if it is gone.
func status(pid int) (state string, parent int) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", 0
	}
	_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
	return state, parent
}
