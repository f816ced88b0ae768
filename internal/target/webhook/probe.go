package webhook

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"time"
)

const pingTimeout = 3 * time.Second

// Ping opens a connection to the service and closes it, since any request would be a message. It does nothing behind a proxy.
func (t *Target) Ping(ctx context.Context) error {
	u := t.service.url
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: u})
	if err != nil || proxy != nil {
		return nil //nolint:nilerr // a delivery reports a bad proxy
	}
	dialer := net.Dialer{Timeout: pingTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme)))
	if err != nil {
		return t.service.failed("it cannot be reached: %w", err)
	}
	return conn.Close()
}
