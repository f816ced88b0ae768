package wire_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/client/wire"
)

func TestDifferencesFollowIdentities(t *testing.T) {
	before := wire.Schema{Columns: []wire.Column{{Name: "id"}, {Name: "name"}, {Name: "note"}, {Name: "card"}, {Name: "phone"}}}
	after := wire.Schema{
		Columns:  []wire.Column{{Name: "id"}, {Name: "given", ID: "name"}, {Name: "note", ID: "note#2"}},
		Withheld: []string{"card", wire.Concealed("phone")},
	}
	assert.Equal(t, []wire.Difference{
		{Before: wire.Column{Name: "note"}},
		{Before: wire.Column{Name: "card"}, Withheld: true},
		{Before: wire.Column{Name: "phone"}, Withheld: true},
		{Before: wire.Column{Name: "name"}, After: after.Columns[1]},
		{After: after.Columns[2]},
	}, wire.Differences(before, after))
	assert.Empty(t, wire.Differences(after, after))
}
