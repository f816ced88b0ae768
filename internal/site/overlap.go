package site

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// noteOverlaps warns of subscribers that write one entity into one table. Each keeps a ledger of its
// own, so neither knows that the other has taken over a row.
func noteOverlaps(plans []TargetPlan) {
	type place struct {
		target             config.URL
		hub, entity, table string
	}
	first := map[place]string{}
	for i := range plans {
		t := &plans[i]
		for _, r := range t.Subscriber.Rules {
			events := slices.ContainsFunc(t.hub.Schemas, func(s wire.Schema) bool { return s.Entity == r.Entity && s.Events })
			if events || r.Delete == config.DeleteIgnore {
				continue
			}
			at := place{t.Subscriber.Target, t.hub.Name, r.Entity, cmp.Or(r.Table, r.Entity)}
			if first[at] = cmp.Or(first[at], t.Subscriber.Name); first[at] != t.Subscriber.Name && t.Overlap == "" {
				t.Overlap = fmt.Sprintf("subscribers %s and %s both write %s to table %s of one target, so a record that moves between them can lose "+
					"its row; use one subscriber with the wider scope and a where, or tables or keys that differ", first[at], t.Subscriber.Name, at.entity, at.table)
			}
		}
	}
}
