package store

import "maps"

// keepRetired gives a revision the retired entities of the one before, and those that it removes itself.
func keepRetired(next *Revision, before Revision) {
	if next.Hub == nil || next.Hub.Tables == nil && len(before.Retired) == 0 {
		return
	}
	next.Retired = map[string]string{}
	maps.Copy(next.Retired, before.Retired)
	for _, e := range before.Entities {
		next.Retired[e.Name] = e.Table
	}
	for _, e := range next.Entities {
		delete(next.Retired, e.Name)
	}
}
