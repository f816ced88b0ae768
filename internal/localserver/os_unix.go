//go:build unix

package localserver

import (
	"os"
	"syscall"
	"time"
)

// attributes gives a server its own process group, so that Ctrl-C reaches only its parent, which then stops it.
func attributes(user *account, parentDeathSignal syscall.Signal) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	if user != nil {
		attr.Credential = &syscall.Credential{Uid: uint32(user.uid), Gid: uint32(user.gid)}
	}
	dieWithParent(attr, parentDeathSignal)
	return attr
}

// signalTree signals a process and then its descendants, which it returns.
// The process group would not do: each PostgreSQL backend leaves it.
func signalTree(process *os.Process, signal syscall.Signal) ([]int, error) {
	if err := process.Signal(signal); err != nil {
		return nil, err
	}
	descendants := children(process.Pid)
	for i := 0; i < len(descendants); i++ {
		_ = syscall.Kill(descendants[i], signal) // it may just have ended
		descendants = append(descendants, children(descendants[i])...)
	}
	return descendants, nil
}

func freeze(process *os.Process) error {
	_, err := signalTree(process, syscall.SIGSTOP)
	return err
}

func thaw(process *os.Process) error {
	_, err := signalTree(process, syscall.SIGCONT)
	return err
}

// killTree waits for the descendants too, since PostgreSQL will not start while an old backend holds its memory.
func killTree(process *os.Process) {
	descendants, _ := signalTree(process, syscall.SIGSTOP) // frozen, it starts no new child; it fails only if it has ended
	for _, pid := range descendants {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	_ = process.Kill()
	deadline := time.Now().Add(stopTimeout)
	for _, pid := range descendants {
		for isAlive(pid) && time.Now().Before(deadline) {
			time.Sleep(5 * time.Millisecond)
		}
	}
}
