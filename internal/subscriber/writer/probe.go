package writer

import (
	"context"
	"errors"
	"time"
)

// Probe looks at the target now, and returns the trouble of each entity that it cannot take. It changes nothing.
// An error means that the target or the hub cannot be asked.
func (e *Engine) Probe(ctx context.Context) ([]Trouble, error) {
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return nil, err
	}
	_, _, err = e.compile(ctx, hub)
	problems, ok := errors.AsType[RuleErrors](err)
	if !ok {
		return nil, err
	}
	var troubles []Trouble
	for _, problem := range problems {
		troubles = append(troubles, Trouble{Entity: e.Def.Rules[problem.Index].Entity, Reason: problem.Err.Error(), Since: time.Now()})
	}
	return troubles, nil
}
