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

// reservations has a UDP socket for each spare port that this process has chosen. Nothing reads them, and the servers
// use TCP. They keep every process of this program, this one included, from choosing a port whose server has yet to
// listen or is restarting.
var reservations sync.Map

// FreePort returns the preferred loopback port if it is free and not 0, and else a spare one.
func FreePort(preferred int) (int, error) {
	if preferred != 0 && isFree(preferred) {
		return preferred, nil
	}
	for range 1000 {
		port := firstSparePort + rand.IntN(sparePorts)
		if reserve(port) && isFree(port) {
			return port, nil
		}
	}
	return 0, errors.New("cannot listen on any port of 127.0.0.1; check that the loopback interface is up")
}

// reserve reports whether a port was not reserved yet. The reservation ends with this process.
func reserve(port int) bool {
	socket, err := net.ListenPacket("udp", loopback(port))
	if err != nil {
		return false
	}
	reservations.Store(port, socket)
	return true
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
