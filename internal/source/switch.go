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
