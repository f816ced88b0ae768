package feed

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// abandonedAfter is how long a question is pursued after its last request began. The hub then finishes the audit alone.
const abandonedAfter = MaxWait + time.Minute

// auditQuestions serves /v1/audit. A question outlives its request, so that a relay asks the hub above only once for it.
// Its time identifies it, so any process can take it up.
type auditQuestions struct {
	mu   sync.Mutex
	open map[string]*auditQuestion
}

type auditQuestion struct {
	abandon *time.Timer
	stop    context.CancelFunc
	done    chan struct{} // closed once audit and err are set
	audit   wire.Audit
	err     error
}

func (all *auditQuestions) serve(f Feed, r *http.Request) (wire.Audit, error) {
	q, err := ParseQuery(r.URL.RawQuery)
	if err != nil {
		return wire.Audit{}, err
	}
	view, err := f.permitAudit(q.View)
	if err != nil {
		return wire.Audit{}, err
	}
	since, err := f.site.Audits().Now(r.Context())
	if err != nil {
		return wire.Audit{}, err
	}
	since = earlier(since, q.Since.UTC().Truncate(time.Microsecond))
	key := fmt.Sprintf("%q %q %q %d", f.grant.Name, view.Scope, view.Entities, since.UnixMicro())
	question, err := all.pursue(context.WithoutCancel(r.Context()), key, f, view, since)
	if err != nil {
		return wire.Audit{}, err
	}
	select {
	case <-question.done:
		all.forget(key, question)
		return question.audit, question.err
	case <-time.After(cmp.Or(q.Wait, MaxWait)):
		return wire.Audit{Running: since, Reason: "the audit is still running; ask again with since set to running"}, nil
	case <-r.Context().Done():
		all.forget(key, question)
		return wire.Audit{}, r.Context().Err()
	}
}

// pursue returns the open question of a key, or opens it. While it runs, it counts as one of its grant's open requests.
func (all *auditQuestions) pursue(ctx context.Context, key string, f Feed, view wire.View, since time.Time) (*auditQuestion, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if question := all.open[key]; question != nil {
		question.abandon.Reset(abandonedAfter)
		return question, nil
	}
	release, err := f.limiters.admit(f.grant)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	question := &auditQuestion{done: make(chan struct{}), stop: stop}
	question.abandon = time.AfterFunc(abandonedAfter, func() { all.forget(key, question) })
	all.open[key] = question
	go func() {
		defer close(question.done)
		defer release()
		question.audit, question.err = f.auditSince(ctx, view, since)
	}()
	return question, nil
}

// forget stops pursuing a question.
func (all *auditQuestions) forget(key string, question *auditQuestion) {
	all.mu.Lock()
	defer all.mu.Unlock()
	question.abandon.Stop()
	question.stop()
	if all.open[key] == question {
		delete(all.open, key)
	}
}

func serveLatestAudit(f Feed, r *http.Request) (wire.Audit, error) {
	q, err := ParseQuery(r.URL.RawQuery)
	if err != nil {
		return wire.Audit{}, err
	}
	return f.Audit(r.Context(), wire.AuditQuery{View: q.View, Latest: true})
}
