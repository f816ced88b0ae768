package localserver

import (
	"context"
	"fmt"

	"github.com/tidings/tidings/internal/config"
)

// Redis is a Redis server.
type Redis struct{ *Process }

// StartRedis starts a server whose data outlives a restart or a kill. Settings are lines of redis.conf.
func StartRedis(ctx context.Context, options Options) (*Redis, error) {
	program, err := find("redis-server", "test")
	if err != nil {
		return nil, err
	}
	p, err := launch(ctx, "redis", options, func(p *Process) error {
		p.argv = []string{program, p.path("redis.conf")}
		p.ready = p.probeRedis
		if err := p.dropRoot(); err != nil {
			return err
		}
		return p.write("redis.conf", append([]string{
			"bind 127.0.0.1", fmt.Sprintf("port %d", p.Port), `save ""`, "appendonly yes",
		}, options.Settings...)...)
	})
	if err != nil {
		return nil, err
	}
	return &Redis{p}, nil
}

// URL returns the URL of a numbered database.
func (s *Redis) URL(database int) config.URL {
	return config.URL(fmt.Sprintf("redis://%s/%d", s.Address, database))
}
