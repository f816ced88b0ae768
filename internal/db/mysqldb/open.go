// Package mysqldb is what the MySQL source and the MySQL target share: connections, names and types.
package mysqldb

import (
	"cmp"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/tidings/tidings/internal/config"
)

// sqlMode replaces the server's default, under which a statement might be parsed differently or a
// value be silently truncated. It lets zero dates through.
const sqlMode = "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"

// Open returns a pool for a mysql:// or mariadb:// URL, without connecting yet. Every session speaks
// utf8mb4, is in UTC, has a strict sql_mode and reads from the primary. Arguments are bound by the
// driver, in one round trip, and TINYINT(1) is read as the number that it is.
func Open(address config.URL) (*sql.DB, error) {
	cfg, err := Config(address)
	if err != nil {
		return nil, err
	}
	return Pool(cfg)
}

// Config returns the settings that Open uses, for a caller that adds its own before Pool.
func Config(address config.URL) (*mysql.Config, error) {
	u, err := url.Parse(string(address))
	if err != nil || address.Scheme() != "mysql" || u.Hostname() == "" || len(u.Path) < 2 {
		return nil, fmt.Errorf("%s is not of the form mysql://user:password@host:port/database; "+
			"percent-escape any special character in the password", address)
	}
	cfg := mysql.NewConfig()
	cfg.User = u.User.Username()
	cfg.Passwd, _ = u.User.Password()
	cfg.DBName = strings.TrimPrefix(u.Path, "/")
	cfg.Net = "tcp"
	cfg.Addr = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306"))
	cfg.Timeout = 10 * time.Second
	cfg.ReadTimeout = 10 * time.Minute
	cfg.WriteTimeout = time.Minute
	cfg.InterpolateParams = true
	cfg.Logger = &mysql.NopLogger{}
	cfg.MaxAllowedPacket = 0 // ask the server
	cfg.Params = map[string]string{"time_zone": "'+00:00'", "sql_mode": sqlMode, "wait_timeout": "28800"}
	timeouts := map[string]*time.Duration{"timeout": &cfg.Timeout, "readTimeout": &cfg.ReadTimeout, "writeTimeout": &cfg.WriteTimeout}
	for name, values := range u.Query() {
		switch timeout := timeouts[name]; {
		case name == "tls":
			cfg.TLSConfig = values[0]
		case name == "ca":
			cfg.TLS, err = tlsWithCA(values[0], u.Query().Get("tls"))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", address, err)
			}
		case timeout == nil:
			return nil, fmt.Errorf("%s has the unknown parameter %q; the known ones are tls, ca, timeout, readTimeout and writeTimeout",
				address, name)
		default:
			*timeout, err = time.ParseDuration(values[0])
			if err != nil {
				return nil, fmt.Errorf("%s: write %s as a span of time, such as 30s", address, name)
			}
		}
	}
	return cfg, cfg.Apply(mysql.Charset("utf8mb4", ""), mysql.TinyInt1IsBool(false))
}

// tlsWithCA returns TLS settings that trust only the certificate authorities in a file. mode is the URL's "tls".
func tlsWithCA(path, mode string) (*tls.Config, error) {
	if mode != "" && mode != "true" {
		return nil, fmt.Errorf(`"ca" has no effect with tls=%s; leave "tls" out`, mode)
	}
	authorities, err := config.Authorities(path)
	if err != nil {
		return nil, err
	}
	return &tls.Config{RootCAs: authorities}, nil
}

// Pool opens a pool with the given settings.
func Pool(cfg *mysql.Config) (*sql.DB, error) {
	plain, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, fmt.Errorf("%w; tls is one of true, false, skip-verify and preferred", err)
	}
	db := sql.OpenDB(connector{Connector: plain, name: fmt.Sprintf("mysql://%s@%s/%s", cfg.User, cfg.Addr, cfg.DBName)})
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(4)
	db.SetConnMaxLifetime(5 * time.Minute)
	return db, nil
}

// Code returns the number of the server's error in err, or 0 if there is none.
func Code(err error) uint16 {
	if serverErr, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return serverErr.Number
	}
	return 0
}
