package writer

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
)

func TestALoadsCursorMovesToAnotherViewAndSkipsNothing(t *testing.T) {
	from := []string{"a", "b", "c"}
	at := func(grant string, view []string, entity int, key string) string {
		load := &wire.Load{Since: -1, Order: wire.LoadOrder(view), Entity: entity, Key: key}
		return wire.Cursor{Epoch: "e", Batch: 7, Grant: grant, Load: load}.String()
	}
	for _, c := range []struct {
		to     []string
		entity int
		key    string
	}{
		{to: []string{"a", "new", "b", "c"}, entity: 2, key: "k"},
		{to: []string{"b", "c"}, entity: 0, key: "k"},
		{to: []string{"a", "c"}, entity: 1},
		{to: []string{"c", "a", "b"}, entity: 0},
		{to: []string{"a"}, entity: 1},
	} {
		change := viewChange{from: from, to: c.to, fromGrant: "old", toGrant: "new"}
		require.Equal(t, at("new", c.to, c.entity, c.key), change.move(at("old", from, 1, "k")), "%v", c.to)
		foreign := at("another grant", from, 1, "k")
		require.Equal(t, foreign, change.move(foreign))
	}
}
