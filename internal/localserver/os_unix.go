//go:build unix

package localserver

import (
	"os"
	"syscall"
	"time"
)

// attributes gives a server its own process group, so that Ctrl-C reaches only its parent, which stops it in turn.
func attributes(user *account, orphaned syscall.Signal) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	if user != nil {
		attr.Credential = &syscall.Credential{Uid: uint32(user.uid), Gid: uint32(user.gid)}
	}
	dieWithParent(attr, orphaned)
	return attr
}

// signalFamily signals a process and then its descendants, which it returns.
// The process group would not do: each PostgreSQL backend leaves it.
func signalFamily(process *os.Process, signal syscall.Signal) ([]int, error) {
	if err := process.Signal(signal); err != nil {
		return nil, err
	}
	family := children(process.Pid)
	for i := 0; i < len(family); i++ {
		_ = syscall.Kill(family[i], signal) // it may just have ended
		family = append(family, children(family[i])...)
	}
	return family, nil
}

func freeze(process *os.Process) error {
	_, err := signalFamily(process, syscall.SIGSTOP)
	return err
}

func thaw(process *os.Process) error {
	_, err := signalFamily(process, syscall.SIGCONT)
	return err
}

// killFamily waits for the descendants too, since PostgreSQL will not start while an old backend holds its memory.
func killFamily(process *os.Process) {
	family, _ := signalFamily(process, syscall.SIGSTOP) // frozen, it starts no new child; it fails only if it has ended
	for _, pid := range family {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	_ = process.Kill()
	deadline := time.Now().Add(stopLimit)
	for _, pid := range family {
		for lives(pid) && time.Now().Before(deadline) {
			time.Sleep(5 * time.Millisecond)
		}
	}
}
