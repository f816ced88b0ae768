package source

import (
	"context"
	"errors"

	"github.com/tidings/tidings/internal/config"
)

// Installer is the part of a source that installs capture and checks it.
type Installer interface {
	// Tables lists the user's tables in one query that waits for no lock. It leaves out views, partitions, and the tables of extensions.
	Tables(ctx context.Context) ([]Table, error)

	// Describe checks a definition against the database and returns its schema. It changes nothing.
	// What is wrong with the definition comes as a *BrokenError.
	Describe(ctx context.Context, def config.Entity) (Entity, error)

	// Plan returns the statements that Install would run, which are none when all is in place.
	// In order they form a script for an administrator, after which Install needs no DDL right.
	Plan(ctx context.Context, entities []Entity) ([]string, error)

	// Install makes the capture objects match the entities, dropping those of any other. No change
	// is missed while it runs, and it never keeps the application's writes waiting for long.
	Install(ctx context.Context, entities []Entity) error

	// Check compares the database with installed entities: drift, missing or disabled triggers,
	// missing privileges, and writes that triggers cannot see.
	Check(ctx context.Context, entities []Entity) ([]Finding, error)

	// Uninstall removes all that Install made.
	Uninstall(ctx context.Context) error
}

// PartialInstaller is a source whose capture a running hub can change for some entities alone.
type PartialInstaller interface {
	// InstallSome is Install for the named entities. It leaves the triggers of all others as they are, even missing or
	// disabled. Entities are all of the hub's, and a name that is not among them loses its capture. It refuses a database
	// without capture, and soon gives up on a locked table.
	InstallSome(ctx context.Context, entities []Entity, names []string) error

	// PlanSome returns the statements that InstallSome would run.
	PlanSome(ctx context.Context, entities []Entity, names []string) ([]string, error)
}

// ErrMayNotInstall says that InstallSome was refused for want of a privilege, so an administrator must run PlanSome's script.
var ErrMayNotInstall = errors.New("the source's role may not change triggers")

// ErrTooNew says that a later release has installed capture, in a format that this one would damage.
var ErrTooNew = errors.New("the format of its capture objects is newer than this program; upgrade tidings")

// Scripter is a source whose command-line client needs more than a semicolon after each statement.
type Scripter interface {
	Script(statements []string) string
}

// Table is one of the user's tables.
type Table struct {
	Name   string // as written in SQL
	Schema string // without quotes; in MySQL, the database
	HasKey bool   // it has a primary key
	Part   bool   // it inherits from a table with a primary key, whose entity has its rows
}

// Finding is a problem that Check reports.
type Finding struct {
	Entity   string
	Severity Severity
	Text     string // the cause and the remedy

	Uninstalled bool // Install fixes it
}

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Fault Severity = "fault" // changes are missed or cannot be read
	Drift Severity = "drift" // the table differs from the published schema, which still works
	Risk  Severity = "risk"  // a kind of write that this database allows fires no trigger
)
