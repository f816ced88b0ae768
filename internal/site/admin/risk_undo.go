package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

// findUndoneConsoleEdits adds a risk for each edit in the console, since the last file was applied, that the plan's file lacks.
func (p *Plan) findUndoneConsoleEdits(ctx context.Context, s *site.Site) error {
	if s.Revision.Via == store.ViaFile {
		return nil
	}
	authors, err := s.Store.Revisions().Authors(ctx, 0)
	if err != nil {
		return err
	}
	var edits []store.Authorship
	for _, a := range authors {
		if a.Author == SelfAuthor && !a.IsAccount {
			continue
		}
		rev, err := s.Store.Revisions().Get(ctx, int64(a.Number))
		if err != nil && !errors.Is(err, store.ErrNoKey) {
			return err
		}
		if rev.Via == store.ViaAmended {
			continue
		}
		inConsole := rev.Via == store.ViaConsole || rev.Via == "" && a.IsAccount
		if !inConsole {
			break
		}
		edits = append(edits, a)
	}
	return p.findUndone(ctx, s, edits)
}

// FindUndoneSince adds a risk for each change after a revision that the plan would undo. It is for definitions that were
// edited from that revision.
func (p *Plan) FindUndoneSince(ctx context.Context, s *site.Site, opened int) error {
	if opened >= s.Revision.Number || p.Obstacle != nil {
		return nil //nolint:nilerr // such a plan changes only grants
	}
	edits, err := s.Store.Revisions().Authors(ctx, opened)
	if err != nil {
		return err
	}
	return p.findUndone(ctx, s, edits)
}

// findUndone takes revisions newest first. A plan undoes one if it alters a value which that revision has changed,
// unless the value is back at what it was before all of them.
func (p *Plan) findUndone(ctx context.Context, s *site.Site, edits []store.Authorship) error {
	if len(edits) == 0 {
		return nil
	}
	current := s.Revision.Values()
	planned := p.Values()
	var first config.Values // before the oldest edit
	var risks []Risk
	for _, edit := range slices.Backward(edits) {
		number := strconv.Itoa(edit.Number)
		before, after, err := valuesAround(ctx, s, edit.Number)
		if errors.Is(err, store.ErrNoKey) || s.Revision.Locked {
			risks = append(risks, Risk{Kind: Undoes, Which: number,
				Text: sentence("This may undo revision %s by %s, which this machine lacks the key to read.", number, edit.Author)})
			continue
		}
		if err != nil {
			return err
		}
		if first == nil {
			first = before
		}
		undone := map[config.Item]Names{}
		for _, place := range before.Differing(after) {
			if first[place] != current[place] && current.AlteredBy(planned, place) {
				undone[place.Item] = append(undone[place.Item], place.Path)
			}
		}
		for _, item := range slices.SortedFunc(maps.Keys(undone), config.Item.Compare) {
			risks = append(risks, undoRisk(edit, item, undone[item]))
		}
	}
	p.Risks = append(risks, p.Risks...)
	return nil
}

// undoRisk names paths and never values, which may be secrets. The empty path, which sorts first, is the whole item.
func undoRisk(edit store.Authorship, item config.Item, paths Names) Risk {
	what := item.Kind + " " + item.Name
	if paths[0] != "" {
		what += " (" + paths.String() + ")"
	}
	number := strconv.Itoa(edit.Number)
	return Risk{Kind: Undoes, Item: item, Which: number, Text: sentence("This undoes revision %s by %s: %s.", number, edit.Author, what)}
}

// valuesAround returns the values of a revision and of the one before it.
func valuesAround(ctx context.Context, s *site.Site, number int) (before, after config.Values, err error) {
	var earlier config.Definitions
	if number > 1 {
		earlier, err = s.Store.Revisions().Definitions(ctx, int64(number-1))
		if err != nil {
			return nil, nil, err
		}
	}
	defs, err := s.Store.Revisions().Definitions(ctx, int64(number))
	return earlier.Values(), defs.Values(), err
}
