package writer

import "context"

// Reach returns an error if the target does not answer or refuses the login. It needs no ledger, and changes nothing.
func (e *Engine) Reach(ctx context.Context) error {
	if err := e.Ping(ctx); err != nil {
		return err
	}
	_, err := e.target.Plan(ctx, nil)
	return err
}
