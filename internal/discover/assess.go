package discover

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/source"
)

const (
	// describeTimeout is below the engines' lock timeouts, so that a lock is not taken for a fault of the table.
	describeTimeout = 900 * time.Millisecond

	maxListed = 12 // tables in one note
)

// Pending is a table that the patterns select and the hub does not publish yet.
type Pending struct {
	Candidate
	Script []string // what an administrator must run, as the role may not make the table's triggers
}

// Coming reports whether the running hub will publish the table without anyone's help.
func (p Pending) Coming() bool { return p.Obstacle == "" }

// Assess finds out what keeps each new candidate from being published. It changes nothing.
// Applied are the entities of the latest revision. A locked table has no obstacle.
func Assess(ctx context.Context, src source.Source, applied []source.Entity, candidates []Candidate) (all []Pending, err error) {
	for _, c := range candidates {
		if c.Applied {
			continue
		}
		p := Pending{Candidate: c}
		if c.Obstacle == "" {
			err = p.assess(ctx, src, applied)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	return all, nil
}

func (p *Pending) assess(ctx context.Context, src source.Source, applied []source.Entity) error {
	brief, stop := context.WithTimeout(ctx, describeTimeout)
	defer stop()
	e, err := src.Describe(brief, p.Entity)
	if brief.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return p.recordBroken(err)
	}
	p.Script, err = scriptFor(ctx, src, applied, e)
	if len(p.Script) > 0 {
		p.Obstacle = "the source's role may not make its triggers; have an administrator run the script that tidings status prints"
	}
	return p.recordBroken(err)
}

// recordBroken makes a fault of the table its obstacle, and returns any other error.
func (p *Pending) recordBroken(err error) error {
	if broken, ok := errors.AsType[*source.BrokenError](err); ok {
		p.Obstacle = broken.Reason
		return nil
	}
	return err
}

// scriptFor returns the statements that capture a new entity, if the role may not run them itself.
func scriptFor(ctx context.Context, src source.Source, applied []source.Entity, e source.Entity) ([]string, error) {
	privileged, canTell := src.(source.Privileged)
	installer, canPlan := src.(source.PartialInstaller)
	if !canTell || !canPlan {
		return nil, nil
	}
	missing, err := privileged.Lacking(ctx, []source.Entity{e})
	if err != nil || len(missing) == 0 {
		return nil, err
	}
	return installer.PlanSome(ctx, append([]source.Entity{e}, applied...), []string{e.Name})
}

// Notes says why candidates are not published, in one line for each obstacle.
func Notes(candidates []Candidate) (notes []string) {
	var obstacles []string
	tables := map[string][]string{}
	for _, c := range candidates {
		if tables[c.Obstacle] == nil && c.Obstacle != "" {
			obstacles = append(obstacles, c.Obstacle)
		}
		tables[c.Obstacle] = append(tables[c.Obstacle], c.Table)
	}
	for _, obstacle := range obstacles[:min(len(obstacles), maxListed)] {
		notes = append(notes, Note(tables[obstacle], obstacle))
	}
	var rest []string
	for _, obstacle := range obstacles[len(notes):] {
		rest = append(rest, tables[obstacle]...)
	}
	if len(rest) > 0 {
		notes = append(notes, Note(rest, "the cause is shown once those above are mended or excluded"))
	}
	return notes
}

// Note says in one short line that some tables are not published, for a reason that each of them has.
func Note(tables []string, reason string) string {
	if len(tables) == 1 {
		return fmt.Sprintf("table %s is not published: %s", tables[0], reason)
	}
	list := strings.Join(tables[:min(len(tables), maxListed)], ", ")
	if len(tables) > maxListed {
		list += fmt.Sprintf(" and %d more", len(tables)-maxListed)
	}
	return fmt.Sprintf("%d tables are not published (%s); for each, %s", len(tables), list, reason)
}
