package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"go.uber.org/fx"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/telemetry"
	"github.com/tidings/tidings/internal/site"
)

const maxHeaderBytes = 64 << 10

type adminRoutes struct {
	fx.In
	Metrics *telemetry.Metrics
	Console consoleHandler
}

// serve listens for the feeds and the admin routes.
func serve(lc fx.Lifecycle, in *site.Installation, sites *runner, t *Temporal, o Options, listens listening, routes adminRoutes) {
	if !listens {
		return
	}
	public, adminMux := http.NewServeMux(), http.NewServeMux()
	adminMux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	adminMux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, stop := context.WithTimeout(r.Context(), callTimeout)
		defer stop()
		switch {
		case in.Store.Ping(ctx) != nil:
			http.Error(w, "the store is out of reach", http.StatusServiceUnavailable)
		case t.ping(ctx) != nil:
			http.Error(w, "Temporal is out of reach", http.StatusServiceUnavailable)
		default:
			_, _ = fmt.Fprintln(w, "ok")
		}
	})
	adminMux.Handle("GET /metrics", routes.Metrics)
	adminMux.Handle("/", routes.Console)
	public.HandleFunc("/v1/", sites.serveByToken)
	public.HandleFunc("/hubs/{hub}/v1/", sites.serveByName)
	if o.Listen == "" && in.File.AdminListen != "" {
		listen(lc, in.File.ListenTLS, in.File.AdminListen, adminMux)
	} else {
		public.Handle("/", adminMux)
	}
	listen(lc, in.File.ListenTLS, cmp.Or(o.Listen, in.File.Listen), public)
}

func listen(lc fx.Lifecycle, certificate *config.Certificate, address string, handler http.Handler) {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
	}
	lc.Append(fx.StartStopHook(func() (err error) {
		run := server.Serve
		if certificate != nil {
			server.TLSConfig, err = certificate.Server()
			if err != nil {
				return fmt.Errorf("listen_tls: %w", err)
			}
			run = func(l net.Listener) error { return server.ServeTLS(l, "", "") }
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return fmt.Errorf(`%w; stop what uses that address, or choose another with "listen" or --listen`, err)
		}
		slog.Info("listening", "address", listener.Addr())
		go func() {
			if err := run(listener); !errors.Is(err, http.ErrServerClosed) {
				slog.Error("no longer listening", "address", address, "error", err)
			}
		}()
		return nil
	}, server.Close)) // consumers repeat a request that is cut off
}
