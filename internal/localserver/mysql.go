package localserver

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/tidings/tidings/internal/config"
)

// MySQL is a MySQL or MariaDB server, in utf8mb4, whose user "root" has no password.
type MySQL struct{ *Process }

// StartMySQL starts Oracle's MySQL. Settings are written "name=value".
func StartMySQL(ctx context.Context, options Options) (*MySQL, error) {
	program, err := find("mysqld", "test")
	if err != nil {
		return nil, err
	}
	options.Settings = append([]string{"mysqlx=OFF"}, options.Settings...) // it would listen on every interface
	install := slices.Concat([]string{program, "--no-defaults", "--initialize-insecure"}, prefixed("--", options.Settings...))
	return startMySQL(ctx, "mysql", program, install, options)
}

// StartMariaDB starts MariaDB. Settings are written "name=value".
func StartMariaDB(ctx context.Context, options Options) (*MySQL, error) {
	program, err := find("mariadbd", "test")
	if err != nil {
		return nil, err
	}
	installer, err := find("mariadb-install-db", "test")
	if err != nil {
		return nil, err
	}
	install := []string{installer, "--no-defaults", "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"}
	return startMySQL(ctx, "mariadb", program, install, options)
}

func startMySQL(ctx context.Context, name, program string, install []string, options Options) (*MySQL, error) {
	p, err := launch(ctx, name, options, func(p *Process) error {
		data := "--datadir=" + p.path("data")
		p.argv = append([]string{
			program, "--no-defaults", data, "--socket=" + p.path("socket"), "--bind-address=127.0.0.1",
			fmt.Sprintf("--port=%d", p.Port), "--character-set-server=utf8mb4",
		}, prefixed("--", options.Settings...)...)
		p.ready = p.probeMySQL
		if err := p.dropRoot(); err != nil {
			return err
		}
		_, err := p.run(ctx, nil, append(install, data)...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &MySQL{p}, nil
}

// URL returns root's URL for a database.
func (s *MySQL) URL(database string) config.URL {
	return config.URL(fmt.Sprintf("mysql://root@%s/%s", s.Address, url.PathEscape(database)))
}
