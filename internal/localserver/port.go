package localserver

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"time"
)

// Spare ports lie below the range that kernels give to outgoing connections,
// so that none of those takes a server's port while the server restarts.
const firstSparePort, sparePorts = 12000, 20000

var handedOut sync.Map // the spare ports that this process has chosen

// FreePort returns the preferred loopback port if it is free and not 0, and else a spare one.
func FreePort(preferred int) (int, error) {
	if preferred != 0 && isFree(preferred) {
		return preferred, nil
	}
	for range 1000 {
		port := firstSparePort + rand.IntN(sparePorts)
		_, chosen := handedOut.LoadOrStore(port, true)
		if !chosen && isFree(port) {
			return port, nil
		}
	}
	return 0, errors.New("cannot listen on any port of 127.0.0.1; check that the loopback interface is up")
}

// becomesFree allows for a child process that has inherited the listener of an earlier isFree, and keeps it until its exec.
func becomesFree(port int) bool {
	for range 50 {
		if isFree(port) {
			return true
		}
		time.Sleep(20 * time.Millisecond)
	}
	return false
}

func isFree(port int) bool {
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return false
	}
	return listener.Close() == nil
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
