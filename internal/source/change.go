package source

import (
	"strconv"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// Op is the first digit of a change's type.
type Op int

// The operations. An update that changes a key is a Delete of the old and an Insert of the new.
const (
	Insert   Op = 1
	Delete   Op = 2
	Update   Op = 3
	Critical Op = 4
)

// Type returns the operation's digit followed by an entity's code, if it has one.
func (op Op) Type(code int) int {
	if code == 0 {
		return int(op)
	}
	typ, _ := strconv.Atoi(strconv.Itoa(int(op)) + strconv.Itoa(code))
	return typ
}

// Change reports a write to one record (Key is set), to a row of a watched table (Table is set), or, with neither, to any
// record of the entity: a TRUNCATE, or a trigger that could not read its row.
// The hub may store a change as JSON and resolve it against a later snapshot.
type Change struct {
	Entity string   `json:"entity"`
	Op     Op       `json:"op"`
	Key    wire.Key `json:"key,omitempty"` // in the same text that Read gives for the key columns

	// Old holds the wire text of the entity's content columns before an update or a delete.
	Old map[string]*string `json:"old,omitempty"`

	Table  string `json:"table,omitempty"`  // exactly as in config.Watch
	Values string `json:"values,omitempty"` // what Lookup needs of the row, in the engine's own form

	Event *Event `json:"event,omitempty"` // if set, Op is Insert and Key is the event's unique id

	Suspect bool `json:"suspect,omitzero"` // no write was noted: the hub's audit has found the record different
}

// Changes is what one Scan took. An engine also bounds their bytes, and may drop or keep the
// changes of entities that it was not given.
type Changes struct {
	List    []Change  // those of one record in the order in which they were made
	Drained bool      // the snapshot shows no others
	Oldest  time.Time // when the first was made
}
