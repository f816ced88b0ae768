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

// fork sorts subscribers into the branches of a scope. Those of the scope itself are its leaves, and so is
// one that would have a branch to itself.
func fork(scope wire.Scope, all []standing) (branches []branch, leaves []standing) {
	depth, groups := len(scope.Prefixes()), map[wire.Scope][]standing{}
	for _, s := range all {
		if s.Scope == scope {
			leaves = append(leaves, s)
			continue
		}
		below := s.Scope.Prefixes()[depth]
		if groups[below] = append(groups[below], s); len(groups[below]) == 1 {
			branches = append(branches, branch{Scope: below})
		}
	}
	for i, b := range branches {
		if branches[i].summary = summarize(groups[b.Scope]); branches[i].Count == 1 {
			leaves = append(leaves, groups[b.Scope]...)
		}
	}
	branches = slices.DeleteFunc(branches, func(b branch) bool { return b.Count == 1 })
	slices.SortStableFunc(branches, func(a, b branch) int { return min(b.Troubled, 1) - min(a.Troubled, 1) })
	return branches, worstFirst(leaves)
}

type treePage struct {
	Reading  *reading
	Scope    wire.Scope
	Path     []branch // from the user's scope down to this one
	Query    string
	Troubled bool
	Summary  summary
	Branches []branch
	Leaves   []standing
	Pager    pager
}

// tree shows one level of the scope tree at a time or, for a search, all that matches below it.
func (v *visit) tree() error {
	scope, err := v.scope()
	if err != nil {
		return err
	}
	p := treePage{Reading: v.monitor.reading(v.ctx), Scope: scope, Query: v.field("q"), Troubled: v.field("show") == "troubled"}
	for _, above := range scope.Prefixes() {
		if v.user.Scope.Contains(above) {
			p.Path = append(p.Path, branch{Scope: above})
		}
	}
	all, wanted := p.Reading.within(scope), strings.ToLower(p.Query)
	if p.Summary = summarize(all); wanted == "" && !p.Troubled {
		if p.Branches, p.Leaves = fork(scope, all); len(all) <= pageRows {
			p.Leaves = worstFirst(all) // so few need no walk down the tree
		}
	} else {
		p.Leaves = worstFirst(slices.DeleteFunc(all, func(s standing) bool {
			return p.Troubled && s.Condition < behind || !strings.Contains(strings.ToLower(s.Name+"\n"+s.Description+"\n"+string(s.Scope)), wanted)
		}))
	}
	var ofBranches pager
	p.Branches, ofBranches = pageOf(v, p.Branches)
	if p.Leaves, p.Pager = pageOf(v, p.Leaves); ofBranches.On != "" {
		p.Pager = ofBranches
	}
	return render(v, http.StatusOK, "tree", p)
}
