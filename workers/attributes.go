package workers

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/temporal"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/workflows"
)

// labels are the values of a workflow's search attributes. Zero values are left out.
type labels struct {
	hub, subscriber       string
	firstBatch, lastBatch int64
}

func (l labels) attributes() temporal.SearchAttributes {
	var values []temporal.SearchAttributeUpdate
	if l.hub != "" {
		values = append(values, workflows.HubAttribute.ValueSet(l.hub))
	}
	if l.subscriber != "" {
		values = append(values, workflows.SubscriberAttribute.ValueSet(l.subscriber))
	}
	if l.lastBatch > 0 {
		values = append(values, workflows.FirstBatchAttribute.ValueSet(l.firstBatch), workflows.LastBatchAttribute.ValueSet(l.lastBatch))
	}
	return temporal.NewSearchAttributes(values...)
}

// registration remembers whether the namespace has the search attributes.
type registration struct {
	mu      sync.Mutex // locked during a try, so that no workflow starts without the attributes just before they exist
	done    bool
	nextTry time.Time
	knownBy time.Time // when the server's caches should have the attributes that its database has
}

const (
	registerInterval = 10 * time.Second

	// A cluster refuses a new attribute until it reloads the namespace, by default within two seconds.
	cacheDelay     = 3 * time.Second
	cachePollDelay = 100 * time.Millisecond
)

// ensureAttributes reports whether the namespace has the search attributes. If not, it adds them, at most every few seconds.
func (t *Temporal) ensureAttributes(ctx context.Context) bool {
	r := t.registration
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done || time.Now().Before(r.nextTry) {
		return r.done
	}
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	err := t.addAttributes(ctx)
	if _, absent := errors.AsType[*serviceerror.NamespaceNotFound](err); absent {
		return false // no workflow can start either, so the next request tries again
	}
	_, denied := errors.AsType[*serviceerror.PermissionDenied](err) // an administrator may have added them
	r.done = err == nil || denied
	r.nextTry = time.Now().Add(registerInterval)
	if err == nil {
		r.knownBy = time.Now().Add(cacheDelay)
	}
	return r.done
}

// mayBeUncached reports whether the attributes are so new that the server may still refuse them.
func (r *registration) mayBeUncached() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Now().Before(r.knownBy)
}

func (r *registration) invalidate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done = false
}

// addAttributes adds only the missing ones, since some servers refuse a request that names an existing one.
func (t *Temporal) addAttributes(ctx context.Context) error {
	operator, namespace := t.OperatorService(), t.settings.Namespace
	existing, err := operator.ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	if err != nil {
		return err
	}
	missing := map[string]enums.IndexedValueType{}
	wanted := []temporal.SearchAttributeKey{
		workflows.HubAttribute, workflows.SubscriberAttribute, workflows.FirstBatchAttribute, workflows.LastBatchAttribute,
	}
	for _, key := range wanted {
		if _, exists := existing.CustomAttributes[key.GetName()]; !exists {
			missing[key.GetName()] = key.GetValueType()
		}
	}
	if len(missing) == 0 {
		return nil
	}
	_, err = operator.AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{Namespace: namespace, SearchAttributes: missing})
	if _, raced := errors.AsType[*serviceerror.AlreadyExists](err); raced {
		return nil
	}
	return err
}

// withAttributes makes a request with search attributes, or without them while the server does not know them,
// since the sync matters more than the search. It reports whether they were sent.
func (t *Temporal) withAttributes(ctx context.Context, l labels, request func(temporal.SearchAttributes) error) (sent bool, err error) {
	for t.ensureAttributes(ctx) {
		err := request(l.attributes())
		if _, unknown := errors.AsType[*serviceerror.InvalidArgument](err); !unknown {
			return true, err
		}
		if !t.registration.mayBeUncached() {
			t.registration.invalidate()
			break
		}
		if err := sleep.For(ctx, cachePollDelay); err != nil {
			return false, err
		}
	}
	return false, request(temporal.SearchAttributes{})
}
