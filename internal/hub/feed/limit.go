package feed

import (
	"cmp"
	"fmt"
	"sync"

	"golang.org/x/time/rate"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// burstSeconds is how many seconds' worth of its rate a grant may spend at once, or have under way.
const burstSeconds = 5

// grantLimiters limit the requests that each grant may make to this process.
type grantLimiters struct {
	mu      sync.Mutex
	byGrant map[string]*grantLimiter
}

type grantLimiter struct {
	limiter *rate.Limiter
	open    int
}

// admit counts a request, or refuses it with wire.ErrTooMany.
func (all *grantLimiters) admit(g config.Grant) (done func(), err error) {
	perSecond := cmp.Or(g.Rate, config.DefaultRate)
	burst := burstSeconds * perSecond
	all.mu.Lock()
	defer all.mu.Unlock()
	a := all.byGrant[g.Name]
	if a == nil || a.limiter.Burst() != burst {
		a = &grantLimiter{limiter: rate.NewLimiter(rate.Limit(perSecond), burst)}
		all.byGrant[g.Name] = a
	}
	if a.open >= burst || !a.limiter.Allow() {
		return nil, fmt.Errorf("%w; it may make %d a second and have %d open", wire.ErrTooMany, perSecond, burst)
	}
	a.open++
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		a.open--
	}, nil
}
