package hub

import (
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// changedRecords folds the changes to an entity into one for each record, in the order of first mention.
type changedRecords struct {
	entity *Entity
	list   []changedRecord
	index  map[string]int
}

// changedRecord is one changed record, with what has been read of it.
type changedRecord struct {
	source.Change        // its first change, made critical if any was, and a suspect only if all were
	name          string // the key's text
	rows          []row
	problem       string
}

func newChangedRecords(e *Entity, expected int) *changedRecords {
	return &changedRecords{entity: e, list: make([]changedRecord, 0, expected), index: make(map[string]int, expected)}
}

// add notes a change. Its key may date from before the entity's key was redefined.
func (rs *changedRecords) add(c source.Change) {
	i := rs.place(c)
	first := &rs.list[i]
	first.Suspect = first.Suspect && c.Suspect
	if c.Op == source.Critical {
		first.Op = source.Critical
	}
	if first.Old == nil {
		first.Old = c.Old
	}
}

// place returns the place of a change's record in the list, and adds the record if it is new.
func (rs *changedRecords) place(c source.Change) int {
	name := c.Key.String()
	i, known := rs.index[name]
	if !known {
		i = len(rs.list)
		rs.index[name] = i
		rs.list = append(rs.list, changedRecord{Change: c, name: name})
	}
	return i
}

func (rs *changedRecords) addKeys(keys []wire.Key) {
	for _, key := range keys {
		rs.add(source.Change{Op: source.Update, Key: key})
	}
}
