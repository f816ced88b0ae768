//go:build unix

package chaos

import (
	"io"
	"net"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

// filter copies what a client sends to its server, until either is gone.
type filter func(server io.Writer, client io.Reader)

func unfiltered(server io.Writer, client io.Reader) { _, _ = io.Copy(server, client) }

// link is the network between a process and a server, which a test can cut or hold up.
type link struct {
	address string
	filter  filter

	mu      sync.Mutex
	changed *sync.Cond
	servers []string // the first that accepts gets the connection
	open    map[net.Conn]bool
	cuts    int
	holds   int
}

func newLink(t testing.TB, f filter, servers ...string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &link{address: listener.Addr().String(), filter: f, servers: servers, open: map[net.Conn]bool{}}
	l.changed = sync.NewCond(&l.mu)
	t.Cleanup(func() {
		_ = listener.Close()
		l.cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(client)
		}
	}()
	return l
}

// linkTo returns a link to a URL's server, and the URL that goes through it.
func linkTo(t testing.TB, f filter, server config.URL) (*link, config.URL) {
	parsed, err := url.Parse(string(server))
	require.NoError(t, err)
	l := newLink(t, f, parsed.Host)
	parsed.Host = l.address
	return l, config.URL(parsed.String())
}

func (l *link) carry(client net.Conn) {
	defer l.drop(client)
	l.mu.Lock()
	servers := l.servers
	l.open[client] = true
	if l.cuts > 0 {
		servers = nil
	}
	l.mu.Unlock()
	for _, address := range servers {
		server, err := net.Dial("tcp", address)
		if err != nil {
			continue
		}
		go func() {
			defer l.drop(client)
			unfiltered(gate{l, client}, server)
		}()
		l.filter(gate{l, server}, client)
		l.drop(server)
		return
	}
}

// drop waits as data does: nobody hears of a closed connection across a partition.
func (l *link) drop(c net.Conn) {
	l.await()
	_ = c.Close()
	l.change(func() { delete(l.open, c) })
}

func (l *link) await() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.holds > 0 && l.cuts == 0 {
		l.changed.Wait()
	}
}

type gate struct {
	link *link
	to   io.Writer
}

func (g gate) Write(data []byte) (int, error) {
	g.link.await()
	return g.to.Write(data)
}

func (l *link) change(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
	l.changed.Broadcast()
}

// cut closes every connection, and each new one until it is mended.
func (l *link) cut() (mend func()) {
	l.change(func() {
		l.cuts++
		for c := range l.open {
			_ = c.Close()
		}
	})
	return func() { l.change(func() { l.cuts-- }) }
}

// hold lets nothing through and tells nobody, as a partition does. What was sent arrives late.
func (l *link) hold() (mend func()) {
	l.change(func() { l.holds++ })
	return func() { l.change(func() { l.holds-- }) }
}

// leadTo replaces the servers for new connections.
func (l *link) leadTo(servers ...string) { l.change(func() { l.servers = servers }) }
