package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/source"
)

// installCapture brings the capture of the touched entities in line, and that of no others. An entity is obstructed if its
// capture cannot be installed, or if an administrator has switched it off.
func (r *round) installCapture(ctx context.Context) error {
	installer, captures := r.site.Source.(source.PartialInstaller)
	if !captures || len(r.touched) == 0 {
		return nil
	}
	if err := r.obstructSwitchedOff(ctx); err != nil {
		return err
	}
	if len(r.touched) > 1 {
		err := installer.InstallSome(ctx, r.entities, r.touched)
		if err == nil {
			return nil
		}
	}
	// One by one, so that a locked or forbidden table holds up no other.
	for _, name := range slices.Clone(r.touched) {
		r.installOne(ctx, installer, name)
	}
	return ctx.Err()
}

// obstructSwitchedOff looks at the catalog afresh, since triggers are often disabled in the middle of a migration.
func (r *round) obstructSwitchedOff(ctx context.Context) error {
	if err := r.site.Hub.Look(ctx); err != nil {
		return err
	}
	faults, err := r.site.Store.Entities().SwitchedOff(ctx)
	for name, fault := range faults {
		if _, stays := r.entity(name); stays && slices.Contains(r.touched, name) {
			r.obstruct(name, fault)
		}
	}
	return err
}

func (r *round) installOne(ctx context.Context, installer source.PartialInstaller, name string) {
	names := []string{name}
	err := installer.InstallSome(ctx, r.entities, names)
	if err == nil {
		return
	}
	if _, stays := r.entity(name); !stays {
		slog.WarnContext(ctx, "the capture of a removed entity stays until the next apply", "entity", name, "error", err)
		return
	}
	if !errors.Is(err, source.ErrMayNotInstall) {
		r.obstruct(name, err.Error())
		return
	}
	statements, planErr := installer.PlanSome(ctx, r.entities, names)
	if planErr != nil {
		r.obstruct(name, planErr.Error())
		return
	}
	script := strings.Join(statements, ";\n") + ";\n"
	if scripter, ok := r.site.Source.(source.Scripter); ok {
		script = scripter.Script(statements)
	}
	r.obstruct(name, fmt.Sprintf("%v; have an administrator run this script:\n%s", source.ErrMayNotInstall, script))
}
