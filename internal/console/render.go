package console

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/console/account"
	"github.com/tidings/tidings/internal/site"
)

//go:embed pages
var pageFiles embed.FS

// parsePages joins each page with the files that all share, whose names start with "shared".
func (l *language) parsePages() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(template.FuncMap{
		"t":       l.say,
		"word":    func(word any) string { return l.say(phrase(fmt.Sprint(word))) }, // a state, an operation or the like
		"n":       func(count any) string { return grouped(reflect.ValueOf(count).Int()) },
		"span":    l.span,
		"seconds": l.seconds,
		"ago": func(t time.Time) string {
			return l.say("%s ago", l.span(max(time.Since(t).Round(time.Second), time.Second)))
		},
		"link":   link,
		"change": changeWord,
		"join":   strings.Join,
		"role":   account.Role,
		"key":    keyText,
	}).ParseFS(pageFiles, "pages/shared*.html"))
	pages := map[string]*template.Template{}
	names, _ := fs.Glob(pageFiles, "pages/*.html") // the pattern is well formed
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(pageFiles, name))
	}
	return pages
}

// frame is what every page knows besides its own data.
type frame struct {
	Language, Site, Here, Notice string
	User                         account.Account
	Owner, WholeSite, HasHub     bool
	Zone                         *time.Location
	Menu                         [][]menuItem
}

// Time writes an instant in the site's zone.
func (f frame) Time(t time.Time) string {
	if t.IsZero() {
		return "–"
	}
	return t.In(f.Zone).Format(time.DateTime)
}

type menuItem struct {
	Path    string
	Title   phrase
	Current bool
}

// render writes a whole page or, with an error, nothing.
func render[T any](v *visit, status int, name string, data T) error {
	f := frame{
		Language: v.lang.tag, Here: v.r.URL.RequestURI(), Notice: v.cookie(noticeCookie), User: v.user,
		Owner: v.may(owner), WholeSite: v.may(wholeSite), HasHub: v.site.Hub != nil, Zone: time.UTC,
	}
	if v.r.Method != http.MethodGet {
		f.Here = "/"
	}
	if v.now != nil {
		f.Site, f.Zone, f.Menu = v.now.Store.Name, zoneOf(v.now), v.menu()
	}
	var page bytes.Buffer
	err := v.lang.pages()[name].ExecuteTemplate(&page, "page", struct {
		frame
		Data T
	}{f, data})
	if err != nil {
		return err
	}
	if f.Notice != "" {
		v.setCookie(noticeCookie, "", -time.Second)
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = page.WriteTo(v.w) // the browser has gone
	return nil
}

// menu returns the groups of pages that the user may open.
func (v *visit) menu() [][]menuItem {
	hub := v.site.Hub != nil
	section := "/" + strings.Split(v.r.URL.Path+"/", "/")[1]
	switch {
	case section == "/trace" && hub:
		section = "/history"
	case section == "/edit" && v.field("kind") == config.EntityItem:
		section = "/entities"
	case section == "/edit":
		section = "/subscribers"
	}
	groups := make([][]menuItem, 3)
	for _, item := range []struct {
		group int
		path  string
		title phrase
		shown bool
	}{
		{0, "/", phrase("Overview"), true},
		{0, "/subscribers", phrase("Subscribers"), true},
		{0, "/entities", phrase("Entities"), hub && v.may(wholeSite)},
		{0, "/errors", phrase("Errors"), true},
		{1, "/history", phrase("History"), hub},
		{1, "/trace", phrase("Trace"), !hub},
		{1, "/batches", phrase("Batches"), hub && v.may(wholeSite)},
		{1, "/events", phrase("Events"), hub},
		{1, "/verify", phrase("Verify"), true},
		{2, "/revisions", phrase("Revisions"), v.may(wholeSite)},
		{2, "/accounts", phrase("Accounts"), v.may(owner)},
		{2, "/audit", phrase("Audit trail"), v.may(owner)},
	} {
		if item.shown {
			groups[item.group] = append(groups[item.group], menuItem{item.path, item.title, section == item.path})
		}
	}
	return groups
}

var zones sync.Map // by name, as loading one reads a file

// zoneOf returns the zone in which a site's days begin: its archive's.
func zoneOf(s *site.Site) *time.Location {
	if s.Revision.Hub == nil {
		return time.UTC
	}
	name := s.Revision.Hub.Archive.Zone
	if known, ok := zones.Load(name); ok {
		return known.(*time.Location)
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return time.UTC
	}
	zones.Store(name, zone)
	return zone
}
