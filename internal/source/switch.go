package source

import (
	"context"

	"github.com/tidings/tidings/internal/config"
)

// Switcher is a source with both kinds of capture. What remains of the kind that it does not use is no fault in its
// Check or Stamps: Plan lists the removal, and Install makes it.
type Switcher interface {
	// Capture returns the kind that the source was opened with.
	Capture() config.Capture

	// InstallBeside is Install, except that all of the other kind of capture stays in place and keeps working.
	InstallBeside(ctx context.Context, entities []Entity) error
}

// LogKeeper is a LogReader whose server keeps its log from a LogOrigin on, whether or not anyone reads it.
type LogKeeper interface {
	// AbandonLog undoes a LogOrigin whose position was not saved.
	AbandonLog(ctx context.Context) error
}

// OpenedForOther reports whether a source was opened with another kind of capture than this one. So it is in a process
// that has yet to follow a revision, and such a source must neither judge nor install capture.
func OpenedForOther(s Source, kind config.Capture) bool {
	switcher, ok := s.(Switcher)
	return ok && switcher.Capture().OrDefault() != kind.OrDefault()
}

// Obstacles returns the server settings and privileges that a source's kind of capture lacks, each with its remedy.
// It leaves out what Install makes, and the faults of single entities.
func Obstacles(ctx context.Context, s Source, entities []Entity) (obstacles []string, err error) {
	findings, err := s.Check(ctx, entities)
	for _, f := range findings {
		if f.Severity == Fault && !f.Uninstalled && f.Entity == "" {
			obstacles = append(obstacles, f.Text)
		}
	}
	return obstacles, err
}
