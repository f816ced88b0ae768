package admin

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
)

func TestOnlyATableThatStaysAwayIsDropped(t *testing.T) {
	dropped, swapped, ruled := config.Entity{Name: "dropped"}, config.Entity{Name: "swapped"}, config.Entity{Name: "ruled"}
	s := new(site.Site)
	s.Revision.Hub = new(config.Hub)
	s.Revision.Subscribers = []config.Subscriber{{Rules: []config.Rule{{Entity: config.AllEntities}, {Entity: "ruled"}}}}
	s.Revision.Entities = []source.Entity{{Entity: dropped}, {Entity: swapped}, {Entity: ruled}}
	var w tableWatch
	r := newRound(s)
	w.removeMissing(r, []config.Entity{dropped, swapped, ruled})
	assert.Empty(t, r.touched)

	for name, since := range w.missingSince {
		w.missingSince[name] = since.Add(-missingGrace)
	}
	w.removeMissing(r, []config.Entity{dropped, ruled})
	w.removeMissing(r, []config.Entity{dropped, swapped, ruled})
	assert.Equal(t, []source.Entity{{Entity: swapped}, {Entity: ruled}}, r.entities)
}
