package source

import "context"

// Privileged is a source that can tell beforehand whether Install would be refused.
type Privileged interface {
	// Lacking names each privilege that Install needs for these entities and the role lacks,
	// with the statement that grants it. It changes nothing and locks nothing.
	Lacking(ctx context.Context, entities []Entity) ([]string, error)
}
