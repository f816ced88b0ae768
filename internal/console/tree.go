package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// branch is a scope one level below another, with all the subscribers at or below it.
type branch struct {
	Scope wire.Scope
	summary
}

// Level returns the scope's last level.
func (b branch) Level() string {
	return string(b.Scope[strings.LastIndexByte(string(b.Scope), '/')+1:])
}

// splitByScope groups subscribers into the branches one level below a scope. The subscribers of the scope itself are returned
// as leaves, and so is one that would be alone in its branch.
func splitByScope(scope wire.Scope, all []subscriberView) (branches []branch, leaves []subscriberView) {
	depth := len(scope.Prefixes())
	groups := map[wire.Scope][]subscriberView{}
	for _, s := range all {
		if s.Scope == scope {
			leaves = append(leaves, s)
			continue
		}
		below := s.Scope.Prefixes()[depth]
		groups[below] = append(groups[below], s)
		if len(groups[below]) == 1 {
			branches = append(branches, branch{Scope: below})
		}
	}
	for i, b := range branches {
		branches[i].summary = summarize(groups[b.Scope])
		if branches[i].Count == 1 {
			leaves = append(leaves, groups[b.Scope]...)
		}
	}
	branches = slices.DeleteFunc(branches, func(b branch) bool { return b.Count == 1 })
	// The branches that need attention come first.
	slices.SortStableFunc(branches, func(a, b branch) int { return min(b.NeedAttention, 1) - min(a.NeedAttention, 1) })
	return branches, worstFirst(leaves)
}

type treePage struct {
	Snapshot      *snapshot
	Scope         wire.Scope
	Path          []branch // from the user's scope down to this one
	Query         string
	NeedAttention bool
	Summary       summary
	Branches      []branch
	Leaves        []subscriberView
	Pager         pager
}

// matches reports whether a subscriber passes the page's filters.
func (p *treePage) matches(s subscriberView) bool {
	if p.NeedAttention && !s.NeedsAttention() {
		return false
	}
	text := s.Name + "\n" + s.Description + "\n" + string(s.Scope)
	return strings.Contains(strings.ToLower(text), strings.ToLower(p.Query))
}

// tree shows one level of the scope tree at a time or, for a search, all that matches below it.
func (req *request) tree() error {
	scope, err := req.scope()
	if err != nil {
		return err
	}
	p := treePage{
		Snapshot:      req.monitor.snapshot(req.ctx),
		Scope:         scope,
		Query:         req.field("q"),
		NeedAttention: req.field("show") == "troubled",
	}
	for _, above := range scope.Prefixes() {
		if req.user.Scope.Contains(above) {
			p.Path = append(p.Path, branch{Scope: above})
		}
	}
	all := p.Snapshot.within(scope)
	p.Summary = summarize(all)
	if p.Query != "" || p.NeedAttention {
		p.Leaves = worstFirst(slices.DeleteFunc(all, func(s subscriberView) bool { return !p.matches(s) }))
	} else {
		p.Branches, p.Leaves = splitByScope(scope, all)
		if len(all) <= pageRows {
			p.Leaves = worstFirst(all) // they fit on one page, so the user need not open each branch
		}
	}
	var branchPager pager
	p.Branches, branchPager = pageOf(req, p.Branches)
	p.Leaves, p.Pager = pageOf(req, p.Leaves)
	if branchPager.Next != "" {
		p.Pager = branchPager
	}
	return render(req, http.StatusOK, "tree", p)
}
