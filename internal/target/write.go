package target

import (
	"context"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// Table is one of the user's tables, or one to be created.
type Table struct {
	Name    string        // spelled as in SQL
	Engine  string        // whose spelling the columns' types use, as in wire.Schema
	Columns []wire.Column // those that can be written; a Type may be empty in a table to be created
	Key     []string      // the primary key
	JSON    bool          // it has no columns of its own, and any value may be a JSON document
	Parents []string      // the tables that its foreign keys refer to, spelled as Describe spells Name

	Namespace string // tells it from a table of this name that another URL of the database would find

	Unique   [][]string // the other unique keys
	Required []string   // the columns that an insert must name: NOT NULL without a default
	Folded   []string   // the text columns that compare without regard to case or trailing spaces

	Presence Presence // of a table without fixed columns, such as a search index
}

// Presence tells whether a table that a write would make by itself is there.
type Presence int

// The zero Presence is for targets that cannot tell.
const (
	Present Presence = iota + 1
	Absent
)

// Speller is a Tx of a target with types that only it can read.
type Speller interface {
	// Spell replaces each text of such a type by what the column would hold. It leaves one that the column would refuse.
	Spell(ctx context.Context, column wire.Column, texts []string) error
}

// Action is what a Write does to each of its rows.
type Action int

// The actions. None touches a column that the write does not name.
const (
	Upsert Action = iota // update the row with this key, or insert it; never another row
	Update               // update the row with this key, if there is one
	Delete               // delete the row with this key, if there is one
)

// Write is one action on rows of one table. Two rows of one call of Tx.Write share a table and a
// key only if they are in different writes, and then the earlier write comes first.
type Write struct {
	Table   Table // as Describe returned it
	Action  Action
	Columns []wire.Column  // the key columns, then the others; each Kind is that of the values given
	KeyLen  int            // how many of them form the key, which is the primary or a unique key
	Rows    [][]wire.Value // in the order of Columns

	// Causes tells, for each row, which state of which record it comes from. A write that is made
	// again has the same causes. Only a target that is not Atomic is given them.
	Causes []Cause
}

// Cause is one state of a record, or one event.
type Cause struct {
	Entity  string
	Key     wire.Key
	Scope   wire.Scope
	Event   bool
	Expires time.Time // if set, a target that is slow to get to the row refuses it from then on
	Load    int       // counts the subscriber's loads, each of which writes every record again
	Version int64     // compares within one load
}

// Refusal is a row that the target cannot take. Nothing is truncated, rounded or replaced instead.
type Refusal struct {
	Write, Row int    // indexes into the call's writes and that write's rows
	Column     string // if known
	Reason     string // may quote the value, so it stays out of logs

	// Conflict marks a foreign key or unique index, which a change to another row may satisfy.
	Conflict bool
}

// Comparison is the state of one row of a Write. Compare returns one for each, in order.
type Comparison struct {
	Key     wire.Key // of the row found, as the target spells it; nil when there is none
	Differs []string // the columns that hold another value
}
