package feed

import "context"

// pinWithNewTables is pin, once the hub has taken the tables that its patterns select now.
// A grant that lists its entities waits for none. The result has the grant even with an error.
func (f Feed) pinWithNewTables(ctx context.Context) (Feed, error) {
	f, err := f.pin(ctx)
	if err != nil || f.state.catalog.Tables == nil || len(f.grant.Entities) > 0 {
		return f, err
	}
	if err := f.hub.AwaitTables(ctx); err != nil {
		return f, err
	}
	f.state = hubState{}
	return f.pin(ctx)
}
