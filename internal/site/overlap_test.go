package site

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

func TestSubscribersThatShareATableAreWarned(t *testing.T) {
	hub := wire.Hub{Name: "edu", Schemas: []wire.Schema{{Entity: "student"}, {Entity: "notice", Events: true}}}
	plan := func(name string, target config.URL, rules ...config.Rule) TargetPlan {
		return TargetPlan{hub: hub, Subscriber: config.Subscriber{Name: name, Target: target, Rules: rules}}
	}
	student, notice := config.Rule{Entity: "student"}, config.Rule{Entity: "notice"}
	plans := []TargetPlan{
		plan("east", "sqlite:///one", student, student, notice),
		plan("another-target", "sqlite:///two", student),
		plan("another-table", "sqlite:///one", config.Rule{Entity: "student", Table: "pupil"}, notice),
		plan("no-deletes", "sqlite:///one", config.Rule{Entity: "student", Delete: config.DeleteIgnore}),
		plan("west", "sqlite:///one", config.Rule{Entity: "student", Table: "student"}),
	}
	noteOverlaps(plans)
	for _, p := range plans[:4] {
		assert.Empty(t, p.Overlap, p.Subscriber.Name)
	}
	assert.Contains(t, plans[4].Overlap, "subscribers east and west both write student to table student")
}
