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
	"github.com/tidings/tidings/internal/hub/feed"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
)

const maxHeaderBytes = 64 << 10

type adminRoutes struct {
	fx.In
	Metrics metricsHandler
	Console consoleHandler
}

// serve listens for the feed and the admin routes. A process that runs one subscriber of a hub's file
// leaves that file's addresses to the hub.
func serve(lc fx.Lifecycle, s *site.Site, t *Temporal, o Options, routes adminRoutes) {
	public, adminMux := http.NewServeMux(), http.NewServeMux()
	adminMux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	adminMux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, stop := context.WithTimeout(r.Context(), callTimeout)
		defer stop()
		switch {
		case s.Store.Ping(ctx) != nil:
			http.Error(w, "the store is out of reach", http.StatusServiceUnavailable)
		case t.ping(ctx) != nil:
			http.Error(w, "Temporal is out of reach", http.StatusServiceUnavailable)
		default:
			_, _ = fmt.Fprintln(w, "ok")
		}
	})
	adminMux.Handle("GET /metrics", routes.Metrics)
	adminMux.Handle("/", routes.Console)
	if s.Hub != nil {
		public.Handle("/v1/", s.Feed.Handler())
		public.Handle(feed.ConditionRoute, s.Feed.ConditionHandler())
		public.Handle("GET /v1/origins/{entity}/{hops}", admin.OriginsHandler(s))
	}
	awaiter := status.NewAppliedRoute(s)
	lc.Append(fx.StopHook(awaiter.Close))
	public.Handle("GET /v1/applied/{subscriber}", awaiter.Handler())
	switch {
	case o.Listen == "" && s.Hub != nil && !o.includes(health.Hub):
		return
	case o.Listen == "" && s.File.AdminListen != "":
		listen(lc, s.File.ListenTLS, s.File.AdminListen, adminMux)
	default:
		public.Handle("/", adminMux)
	}
	listen(lc, s.File.ListenTLS, cmp.Or(o.Listen, s.File.Listen), public)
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
