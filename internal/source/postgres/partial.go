package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

var _ source.PartialInstaller = (*Source)(nil)

const partialRetryTimeout = 2 * time.Second

// InstallSome implements source.PartialInstaller.
func (s *Source) InstallSome(ctx context.Context, entities []source.Entity, names []string) error {
	steps, err := s.partialSteps(ctx, entities, names)
	if err != nil {
		return s.wrapError(err)
	}
	err = s.runSteps(ctx, steps, partialRetryTimeout)
	if pgdb.Code(err) == insufficientPrivilege {
		return fmt.Errorf("%w: %w", source.ErrMayNotInstall, err)
	}
	return s.wrapError(err)
}

// PlanSome implements source.PartialInstaller.
func (s *Source) PlanSome(ctx context.Context, entities []source.Entity, names []string) (statements []string, err error) {
	steps, err := s.partialSteps(ctx, entities, names)
	for _, st := range steps {
		statements = append(statements, st.statements...)
	}
	return statements, s.wrapError(err)
}

func (s *Source) partialSteps(ctx context.Context, entities []source.Entity, names []string) ([]step, error) {
	in, err := s.inspect(ctx)
	if err != nil {
		return nil, err
	}
	if in.owner == "" {
		return nil, errors.New("capture is not installed; run tidings apply")
	}
	// Other entities matter only if they share an rversion. They come last, so that a shared function counts as a named one's.
	var named, versioned []source.Entity
	for _, e := range entities {
		if slices.Contains(names, e.Name) {
			named = append(named, e)
		} else if e.RVersion != "" {
			versioned = append(versioned, e)
		}
	}
	wanted, err := s.wantedFunctions(ctx, append(named, versioned...), func(e source.Entity, err error) error {
		if _, broken := errors.AsType[*source.BrokenError](err); broken && !slices.Contains(names, e.Name) {
			return nil
		}
		return fmt.Errorf("entity %s: %w", e.Name, err)
	})
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(slices.Clone(wanted), func(fn triggerFunction) bool { return !slices.Contains(names, fn.entity) })
	steps, err := s.partialLogSteps(ctx, entities, named)
	if err != nil {
		return nil, err
	}
	steps = append(steps, in.triggerSteps(own)...)
	maps.DeleteFunc(in.functions, func(_ string, f installedFunction) bool { return !slices.ContainsFunc(names, f.serves) })
	return append(steps, in.dropSteps(wanted)...), nil
}

// serves reports whether the function was made for an entity. One whose table was dropped has only its name to tell by.
func (f installedFunction) serves(entity string) bool {
	if len(f.Triggers) > 0 {
		return f.Triggers[0].Entity == entity
	}
	withoutHash := func(name string) string { return name[:strings.LastIndexByte(name, '_')+1] }
	return withoutHash(f.Name) == "capture_"+withoutHash(objectName(entity))
}
