package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// Stamper is a source whose tables can change without firing a trigger.
type Stamper interface {
	// Stamps returns the stamp of each entity by its name, except for entities of events. It reads the
	// database's catalog and no row, and never holds up the application.
	Stamps(ctx context.Context, entities []Entity) (map[string]Stamp, error)
}

// Stamp lists facts about the tables that an entity reads, each in a form of the engine's choice. Whatever may change
// records behind the triggers' back makes a fact disappear. A harmless change, such as a new column, only adds facts.
type Stamp struct {
	Tables  []string // the identity and storage of each table and of the work table, and the version of each trigger
	Columns []string // each column with its type, and each label of its enum
	Details []string // the rest of what a shape depends on, such as lengths and keys; these change no record

	// Altered has the time of each table's last ALTER, under a digest of all that the catalog shows of the table.
	// A new time under the same digest may be a column that was dropped and added again, where columns have no ids.
	Altered map[string]string

	// Fault says why changes are being missed, and names the remedy. It is empty while capture is whole.
	Fault string

	// Triggers and Missing list the triggers that capture needs, in place or not. Each comes with its table's identity,
	// so a table that takes another's name needs others.
	Triggers, Missing []string
	Disabled          bool // a trigger is in place, but has been switched off or overwritten
}

// Removed returns the missing triggers that someone has dropped, as opposed to those that a migration has made necessary.
// Seen lists the triggers that the previous stamp had in place, with those that Removed returned for it.
func (s Stamp) Removed(seen []string) []string {
	return slices.DeleteFunc(slices.Clone(s.Missing), func(trigger string) bool { return !slices.Contains(seen, trigger) })
}

// NeedsResync reports whether changes may have been missed since an earlier stamp, and are now captured again.
// A table without its triggers may be half restored, so it is not read until they are back.
func (s Stamp) NeedsResync(earlier Stamp) bool {
	if s.Fault != "" {
		return false
	}
	for definition, at := range s.Altered {
		if before, same := earlier.Altered[definition]; same && before != at {
			return true
		}
	}
	return earlier.Fault != "" || !containsAll(s.Tables, earlier.Tables) || !containsAll(s.Columns, earlier.Columns)
}

// Digest is equal for stamps with the same facts, in any order, and the same fault.
func (s Stamp) Digest() string {
	sum := sha256.New()
	for _, facts := range [][]string{s.Tables, s.Columns, s.Details, s.Triggers, s.Missing, {s.Fault, strconv.FormatBool(s.Disabled)}} {
		for _, fact := range slices.Sorted(slices.Values(facts)) {
			sum.Write([]byte(fact + "\x00"))
		}
		sum.Write([]byte{1})
	}
	for _, definition := range slices.Sorted(maps.Keys(s.Altered)) {
		sum.Write([]byte(definition + s.Altered[definition] + "\x00"))
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

func containsAll(facts, wanted []string) bool {
	present := make(map[string]bool, len(facts))
	for _, fact := range facts {
		present[fact] = true
	}
	return !slices.ContainsFunc(wanted, func(fact string) bool { return !present[fact] })
}
