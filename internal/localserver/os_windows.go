package localserver

import (
	"errors"
	"os"
	"syscall"
)

// Windows has no signals, so a server can only be killed.

func attributes(*account, syscall.Signal) *syscall.SysProcAttr { return nil }

func freeze(*os.Process) error { return errors.ErrUnsupported }

func thaw(*os.Process) error { return errors.ErrUnsupported }

func killTree(process *os.Process) { _ = process.Kill() }
