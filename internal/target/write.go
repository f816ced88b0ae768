package target

import (
	"context"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// Table is one of the user's tables, or one to be created.
type Table struct {
	Name    string        // as written in SQL, with any quotes
	Engine  string        // the engine whose type names the columns use, as in wire.Schema
	Columns []wire.Column // those that can be written; a Type may be empty in a table to be created
	Key     []string      // the primary key
	JSON    bool          // it has no columns of its own, and any value may be a JSON document

	SchemaName string // the table's schema, which distinguishes it from a table of this name under another search path

	Unique    [][]string // the other unique keys
	Required  []string   // the columns that an insert must name: NOT NULL without a default
	Generated []string   // the columns that the target computes, which are not among Columns
	Folded    []string   // the text columns that compare without regard to case or trailing spaces

	ForeignKeys []ForeignKey

	Presence Presence // of a table without fixed columns, such as a search index
}

// ForeignKey is a reference from a table's columns to those of a parent, which may be the same table.
type ForeignKey struct {
	Parent   string // named as Describe names it
	From, To []string

	// Partial is set when the key is declared on a partition of the table, or Parent is a partition of the table that
	// the key names, or the reverse. It tells which rows go first, but Parent's rows do not tell whether it is met.
	Partial bool
}

// Presence tells whether a table exists, on a target where a write would create a missing one.
type Presence int

// The zero Presence is for targets that cannot tell.
const (
	Present Presence = iota + 1
	Absent
)

// KeyNormalizer is an optional ability of a Tx, for a target with column types that only the server can parse.
type KeyNormalizer interface {
	// Normalize replaces each text of such a type by what the column would store. A text that the column would refuse is left as it is.
	Normalize(ctx context.Context, column wire.Column, texts []string) error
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
// In a table without fixed columns, a Delete under an earlier key of another length has columns without names.
type Write struct {
	Table   Table // as Describe returned it
	Action  Action
	Columns []wire.Column  // the key columns, then the others; each Kind is that of the values given
	KeyLen  int            // how many of them form the key, which is the primary or a unique key
	Rows    [][]wire.Value // in the order of Columns

	// New tells, for each row of an Upsert, whether it is probably absent. It may be nil, and never changes the result.
	New []bool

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
	Expires time.Time // if set, the target refuses the row when it reaches it after this time
	Load    int       // counts the subscriber's loads, each of which writes every record again
	Version int64     // compares within one load
}

// Refusal is a row that the target cannot take. Nothing is truncated, rounded or replaced instead.
type Refusal struct {
	Write, Row int    // indexes into the call's writes and that write's rows
	Column     string // if known
	Reason     string // may quote the value, so it stays out of logs

	// Conflict is set for a violated foreign key or unique index, which a change to another row may satisfy.
	Conflict bool

	// References are the parents that the row lacks, or for a delete those that it has. They lead to the other rows of a cycle.
	References []Reference
}

// Comparison is the state of one row of a Write. Compare returns one for each, in order.
type Comparison struct {
	Key     wire.Key // of the row found, as the target formats it; nil when there is none
	Differs []string // the columns that hold another value
}
