package account

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
)

const maxChoices = 30

// UnmatchedError says that an account would be limited to a task or a scope that does not exist.
type UnmatchedError struct {
	Task    string // empty if the scope is at fault
	Scope   wire.Scope
	Choices []string
}

func (e *UnmatchedError) Error() string {
	fault := fmt.Sprintf("no subscriber, grant or record lies in the scope %q", e.Scope)
	if e.Task != "" {
		fault = fmt.Sprintf("there is no task %q", e.Task)
	}
	if len(e.Choices) == 0 {
		return fault + "; there is none to choose from yet"
	}
	return fault + "; choose from: " + strings.Join(e.Choices, ", ")
}

// checkLimits returns an *UnmatchedError if one of an account's tasks, or its scope, matches nothing.
func (m Manager) checkLimits(ctx context.Context, a Account) error {
	sites, err := m.in.Sites(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, s := range sites {
		names = append(names, s.Name)
	}
	for _, task := range a.Tasks {
		if !slices.Contains(names, task) {
			return &UnmatchedError{Task: task, Choices: names}
		}
	}
	if a.Scope == "" {
		return nil
	}
	return checkScope(ctx, a.Scope, slices.DeleteFunc(sites, func(s store.Site) bool { return !a.Sees(s.Name) }))
}

// checkScope offers as choices the scopes beside the first level that matches nothing.
func checkScope(ctx context.Context, scope wire.Scope, sites []store.Site) error {
	prefixes := scope.Prefixes()
	for depth := scope.Depth(); depth >= 0; depth-- {
		used, err := scopesWithin(ctx, prefixes[depth], sites)
		if err != nil {
			return err
		}
		if len(used) == 0 {
			continue
		}
		if depth == scope.Depth() {
			return nil
		}
		choices := used[:min(len(used), maxChoices)]
		if len(used) > maxChoices {
			choices = append(choices, "…")
		}
		return &UnmatchedError{Scope: scope, Choices: choices}
	}
	return &UnmatchedError{Scope: scope}
}

// scopesWithin returns, in order, the scopes at or below one that subscribers and grants have, and some that records have.
func scopesWithin(ctx context.Context, outer wire.Scope, sites []store.Site) ([]string, error) {
	var used []string
	for _, s := range sites {
		scopes, err := s.Log().Scopes(ctx, outer, maxChoices+1)
		if err != nil {
			return nil, err
		}
		latest, err := s.Revisions().Latest(ctx)
		if err != nil {
			return nil, err
		}
		for _, def := range latest.Subscribers {
			scopes = append(scopes, def.Scope)
		}
		if latest.Hub != nil {
			for _, grant := range latest.Hub.Grants {
				scopes = append(scopes, grant.Scope)
			}
		}
		for _, scope := range scopes {
			if scope != "" && outer.Contains(scope) {
				used = append(used, string(scope))
			}
		}
	}
	slices.Sort(used)
	return slices.Compact(used), nil
}
