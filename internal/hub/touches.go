package hub

import (
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// touches folds the changes to an entity into one for each record, in the order of first mention.
type touches struct {
	entity *Entity
	list   []touch
	index  map[string]int
}

// touch is one changed record, with what has been read of it.
type touch struct {
	source.Change        // its first change, made critical if any was
	name          string // the key's text
	rows          []row
	problem       string
}

func newTouches(e *Entity, expected int) *touches {
	return &touches{entity: e, list: make([]touch, 0, expected), index: make(map[string]int, expected)}
}

// add notes a change, and returns its record's place in the list. It returns -1 for a key
// from before the entity's key was redefined.
func (ts *touches) add(c source.Change) int {
	if len(c.Key) != len(ts.entity.Schema.Key) {
		return -1
	}
	name := c.Key.String()
	i, known := ts.index[name]
	if !known {
		i = len(ts.list)
		ts.index[name] = i
		ts.list = append(ts.list, touch{Change: c, name: name})
	}
	first := &ts.list[i]
	if c.Op == source.Critical {
		first.Op = source.Critical
	}
	if first.Old == nil {
		first.Old = c.Old
	}
	return i
}

func (ts *touches) addKeys(keys []wire.Key) {
	for _, key := range keys {
		ts.add(source.Change{Op: source.Update, Key: key})
	}
}
