package wizard

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/target"
)

func TestAnotherTableUnmasksNothing(t *testing.T) {
	columns := func(names ...string) (all []wire.Column) {
		for _, name := range names {
			all = append(all, wire.Column{Name: name})
		}
		return all
	}
	schema := wire.Schema{Entity: "customer", Columns: columns("id", "home_phone", "salary", "note")}
	client := target.Table{Name: "client", Key: []string{"ID"}, Columns: columns("ID", "HomePhone", "salary")}
	whole := config.Rule{Entity: "customer", Create: true}
	masked := whole
	masked.Columns = []config.Column{
		{Name: "id", Value: "id"}, {Name: "home_phone", Value: "mask(home_phone)"}, {Name: "note", Value: "note"},
	}

	want := config.Rule{Entity: "customer", Table: "client"}
	want.Columns = []config.Column{{Name: "ID", Value: "id"}, {Name: "HomePhone", Value: "home_phone"}, {Name: "salary", Value: "salary"}}
	assert.Equal(t, want, retargeted(whole, schema, client))
	want.Columns = []config.Column{{Name: "ID", Value: "id"}, {Name: "HomePhone", Value: "mask(home_phone)"}}
	assert.Equal(t, want, retargeted(masked, schema, client))

	want.Columns = masked.Columns
	assert.Equal(t, want, retargeted(masked, schema, target.Table{Name: "client", Columns: columns("salary")}))
	want.Create = true
	assert.Equal(t, want, retargeted(masked, schema, target.Table{Name: "client"}))
}

func TestOnlyNewExposuresAreNamed(t *testing.T) {
	entities := []source.Entity{{Schema: wire.Schema{Columns: []wire.Column{{Name: "id"}, {Name: "phone"}, {Name: "email"}}}}}
	entities[0].Name = "staff"
	masked := config.Rule{Entity: "staff", Columns: []config.Column{{Name: "phone", Value: "mask(phone)"}, {Name: "email", Value: "email"}}}
	var d Draft
	d.Subscribers = []config.Subscriber{{Name: "copy", Rules: []config.Rule{{Entity: "staff"}}}}
	assert.Equal(t, []string{"staff.email", "staff.phone"}, d.NewlyExposed(entities))
	d.Applied.Subscribers = []config.Subscriber{{Name: "copy", Rules: []config.Rule{masked}}}
	assert.Equal(t, []string{"staff.phone"}, d.NewlyExposed(entities))
}
