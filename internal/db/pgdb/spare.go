package pgdb

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidings/tidings/internal/sleep"
)

const (
	// spareTimeout is how long a pool waits for room. It then connects anyway, so that pools which hang hold up no other.
	spareTimeout = 3 * time.Second
	sparePoll    = 20 * time.Millisecond
)

// spares counts the spare connections of a process's pools: those beyond each pool's first.
var spares = spareLimiter{pools: map[*pgxpool.Pool]*limitedPool{}}

type spareLimiter struct {
	mu    sync.Mutex
	limit int32 // for each server; 0 for none
	pools map[*pgxpool.Pool]*limitedPool
}

type limitedPool struct {
	server  string
	waiting int32 // connections that the pool counts already, but that have no room yet
}

// LimitSpares bounds the connections to one server that the process's pools have beyond their first, or with 0 lifts the bound.
// It leaves out a pool whose URL has pool_max_conns.
func LimitSpares(limit int32) {
	spares.mu.Lock()
	defer spares.mu.Unlock()
	spares.limit = limit
}

func (l *spareLimiter) add(pool *pgxpool.Pool, server string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pools[pool] = &limitedPool{server: server}
}

func (l *spareLimiter) remove(pool *pgxpool.Pool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.pools, pool)
}

// awaitRoom returns once a pool may open a connection. It makes room by closing idle ones.
func (l *spareLimiter) awaitRoom(ctx context.Context, pool *pgxpool.Pool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.pools[pool]
	if own == nil || l.limit == 0 {
		return
	}
	own.waiting++
	defer func() { own.waiting-- }()
	deadline := time.Now().Add(spareTimeout)
	for pool.Stat().TotalConns() > own.waiting && l.count(own.server) >= l.limit && time.Now().Before(deadline) && ctx.Err() == nil {
		if l.closeIdle(ctx, pool, own.server) {
			continue
		}
		l.mu.Unlock()
		_ = sleep.For(ctx, sparePoll) // the loop checks the context
		l.mu.Lock()
	}
}

func (l *spareLimiter) count(server string) (n int32) {
	for pool, p := range l.pools {
		if p.server == server {
			n += max(pool.Stat().TotalConns()-p.waiting-1, 0)
		}
	}
	return n
}

// closeIdle closes an idle connection that is spare, or that the asking pool has got back while it waited.
func (l *spareLimiter) closeIdle(ctx context.Context, asking *pgxpool.Pool, server string) bool {
	for pool, p := range l.pools {
		hasSpare := pool.Stat().TotalConns()-p.waiting > 1
		if p.server != server || !hasSpare && pool != asking {
			continue
		}
		idle := pool.AcquireAllIdle(ctx)
		if len(idle) == 0 {
			continue
		}
		for _, conn := range idle[1:] {
			conn.Release()
		}
		_ = idle[0].Hijack().Close(ctx) // it only says goodbye, and the socket is closed in any case
		return true
	}
	return false
}
