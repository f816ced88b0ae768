package localserver

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// Each probe in this file returns nil once its server is ready.

func (p *Process) probeTCP(ctx context.Context) error {
	return p.withConnection(ctx, func(net.Conn) error { return nil })
}

// probeMySQL succeeds on MySQL's first byte: the port is open long before that.
func (p *Process) probeMySQL(ctx context.Context) error {
	return p.withConnection(ctx, func(conn net.Conn) error {
		_, err := conn.Read(make([]byte, 1))
		return err
	})
}

// probeRedis succeeds once Redis has loaded its data. Any other answer, a demand for a password included, means ready.
func (p *Process) probeRedis(ctx context.Context) error {
	return p.withConnection(ctx, func(conn net.Conn) error {
		if _, err := io.WriteString(conn, "PING\r\n"); err != nil {
			return err
		}
		answer, err := bufio.NewReader(conn).ReadString('\n')
		if strings.HasPrefix(answer, "-LOADING") {
			return fmt.Errorf("PING got %q", answer)
		}
		return err
	})
}

func (p *Process) withConnection(ctx context.Context, exchange func(net.Conn) error) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(2 * time.Second)); err != nil {
		return err
	}
	return exchange(conn)
}

func probeHTTP(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	return nil
}
