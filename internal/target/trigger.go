package target

import "context"

// TriggerCatalog is an optional ability of a Target whose tables can have triggers.
type TriggerCatalog interface {
	// Triggers returns the triggers that an ordinary write to the table would fire, in order of name.
	Triggers(ctx context.Context, table string) ([]Trigger, error)

	// CaptureOwner tells whom the capture triggers in this database work for.
	CaptureOwner(ctx context.Context) (CaptureOwner, error)
}

// Trigger is a trigger on one of the user's tables.
type Trigger struct {
	Name    string
	Capture bool // tidings made it, to capture the table for a hub
	Always  bool // its owner has set it to fire even where triggers are skipped

	// CannotSkip says why this engine or role cannot skip the trigger, and the remedy. It is empty if it can be skipped.
	CannotSkip string

	// Drop is the statement that removes the trigger.
	Drop string
}

// CaptureOwner is what a database records about the hub that captures it.
type CaptureOwner struct {
	Hub        string // empty if none is recorded, as in a copy of a source's schema
	Restored   bool   // the record comes from a dump, and the hub has not run here since
	Unreadable string // the table that has the record, if the role may not read it
}
