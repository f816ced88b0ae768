package feed

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

// ConditionRoute is the pattern of ConditionHandler.
const ConditionRoute = "POST /v1/condition"

const (
	maxBodyBytes = 16 << 10
	readTimeout  = 10 * time.Second // for the body
)

// ConditionHandler keeps what consumers say of themselves. It is the only route that takes a body.
func (f Feed) ConditionHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout)) // a recorder has none
		serve := func(f Feed, _ *http.Request) (struct{}, error) {
			var c wire.Condition
			if err := json.UnmarshalRead(io.LimitReader(r.Body, maxBodyBytes), &c); err != nil {
				return struct{}{}, fmt.Errorf("%w: send a condition as JSON, of at most %d bytes", wire.ErrBadRequest, maxBodyBytes)
			}
			return struct{}{}, f.saveCondition(r.Context(), c)
		}
		withoutBody := r.Clone(r.Context()) // Route refuses a request that has one
		withoutBody.ContentLength = 0
		Granted(f, serve).ServeHTTP(w, withoutBody)
	})
}

func (f Feed) saveCondition(ctx context.Context, c wire.Condition) error {
	if c.Consumer == "" || !validConsumer(c.Consumer) {
		return fmt.Errorf("%w: consumer: %s", wire.ErrBadRequest, consumerRemedy)
	}
	if min(c.Parked, c.Differences) < 0 || max(c.Parked, c.Differences) > math.MaxInt32 {
		return fmt.Errorf("%w: parked and differences: write a number of records", wire.ErrBadRequest)
	}
	view, err := f.permit(wire.View{Scope: c.Scope})
	if err != nil {
		return err
	}
	c.Scope = view.Scope
	c.VerifiedAt = notAfter(c.VerifiedAt, time.Now())
	return f.site.Consumers().SaveCondition(ctx, f.grant.Name, c.Clipped(), maxConsumers)
}

// notAfter keeps a consumer's clock from dating a proof in the future.
func notAfter(t, now time.Time) time.Time {
	if t.After(now) {
		return now
	}
	return t
}
