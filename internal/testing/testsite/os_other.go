//go:build !linux

package testsite

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }
