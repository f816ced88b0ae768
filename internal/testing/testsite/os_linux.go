package testsite

import "syscall"

// dieWithParent leaves no process behind a test binary that panics or times out.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
