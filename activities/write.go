package activities

import (
	"context"

	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Write takes one step of a subscriber. A step that has been taken does nothing.
func (a *Subscriber) Write(ctx context.Context, job subscriber.Job) (writer.Result, error) {
	return attempt(ctx, a.Board, a.Name, a.Subscriber.Do, job)
}
