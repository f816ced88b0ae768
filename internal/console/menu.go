package console

import (
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
)

type menuItem struct {
	Path    string
	Title   phrase
	Current bool
}

type taskLink struct{ Name, Root string }

// addNavigation gives a frame the tasks and the pages that the user may open.
func (req *request) addNavigation(f *frame) {
	for _, s := range req.visible {
		f.Tasks = append(f.Tasks, taskLink{Name: s.Name, Root: taskRoot(s.Name)})
	}
	section := req.section()
	t := req.task
	// With only one task there is nothing to choose, so its menu stays beside the installation's pages.
	if t == nil && len(req.visible) == 1 && slices.Contains([]string{"/accounts", "/audit", "/password"}, section) {
		t = req.tasks.find(req.visible[0].Name)
	}
	if t != nil {
		f.Site = t.site.Store.Name
		f.Root = taskRoot(f.Site)
		f.Menu = req.taskMenu(f.Root, section, t.site.Hub != nil)
	}
	var own []menuItem
	listsTasks := slices.Contains([]string{"/", "/tasks", "/new-task", "/drafts"}, section)
	if t == nil || len(req.visible) > 1 || req.may(superuser) {
		own = append(own, menuItem{Path: "/tasks", Title: phrase("Tasks"), Current: t == nil && listsTasks})
	}
	if req.may(superuser) {
		own = append(own,
			menuItem{Path: "/accounts", Title: phrase("Accounts"), Current: section == "/accounts"},
			menuItem{Path: "/audit", Title: phrase("Audit trail"), Current: section == "/audit"})
	}
	f.Menu = append(f.Menu, own)
}

// section returns the first level of the request's path, after any task's prefix.
func (req *request) section() string {
	path := req.r.URL.Path
	if req.task != nil {
		path = strings.TrimPrefix(path, "/tasks/"+req.taskName())
	}
	return "/" + strings.Split(path+"/", "/")[1]
}

// taskMenu returns the groups of a task's pages that the user may open.
func (req *request) taskMenu(root, section string, hub bool) [][]menuItem {
	switch {
	case section == "/trace" && hub:
		section = "/history"
	case section == "/edit" && req.field("kind") == config.EntityItem:
		section = "/entities"
	case section == "/edit":
		section = "/subscribers"
	case section == "/drafts" || section == "/remove":
		section = "/setup"
	}
	groups := make([][]menuItem, 2)
	for _, item := range []struct {
		group int
		path  string
		title phrase
		shown bool
	}{
		{0, "/", phrase("Overview"), true},
		{0, "/subscribers", phrase("Subscribers"), true},
		{0, "/entities", phrase("Entities"), hub && req.may(wholeSite)},
		{0, "/errors", phrase("Errors"), true},
		{1, "/history", phrase("History"), hub},
		{1, "/trace", phrase("Trace"), !hub},
		{1, "/batches", phrase("Batches"), hub && req.may(wholeSite)},
		{1, "/events", phrase("Events"), hub},
		{1, "/verify", phrase("Verify"), true},
		{1, "/setup", phrase("Setup"), req.may(owner)},
		{1, "/revisions", phrase("Revisions"), req.may(wholeSite)},
	} {
		if item.shown {
			entry := menuItem{Path: root + item.path, Title: item.title, Current: section == item.path}
			groups[item.group] = append(groups[item.group], entry)
		}
	}
	return groups
}
