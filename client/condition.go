package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

// Tell gives the hub a consumer's condition, for its status. A hub that lacks the route gives errors.ErrUnsupported.
func (f HTTPFeed) Tell(ctx context.Context, c wire.Condition) error {
	body, err := json.Marshal(c.Clipped())
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(ctx, answerTimeout)
	defer stop()
	_, err = request[struct{}](ctx, f, http.MethodPost, "/v1/condition", bytes.NewReader(body))
	if errors.Is(err, errNoRoute) {
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	return err
}
