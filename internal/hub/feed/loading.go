package feed

import "context"

// loadingEntities returns those of the grant's entities whose load or resync is under way. It leaves out one that is
// paused or stalled, since a consumer might wait for that one for ever.
func (f Feed) loadingEntities(ctx context.Context) ([]string, error) {
	if !f.state.head.HasPending {
		return nil, nil
	}
	states, err := f.site.Entities().States(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, e := range states {
		if e.Loading && !e.Paused && e.Broken == "" && f.covers(e.Name) {
			names = append(names, e.Name)
		}
	}
	return names, nil
}
