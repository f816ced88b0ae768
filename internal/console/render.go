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

	"github.com/tidings/tidings/internal/console/account"
	"github.com/tidings/tidings/internal/site"
)

//go:embed pages
var pageFiles embed.FS

// parsePages returns the template of each page, by name. Each includes the files whose names start with "shared".
func (l *language) parsePages() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(template.FuncMap{
		"t":       l.say,
		"word":    func(word any) string { return l.say(phrase(fmt.Sprint(word))) }, // a state, an operation or the like
		"n":       func(count any) string { return formatCount(reflect.ValueOf(count).Int()) },
		"span":    l.formatDuration,
		"seconds": l.seconds,
		"ago": func(t time.Time) string {
			return l.say("%s ago", l.formatDuration(max(time.Since(t).Round(time.Second), time.Second)))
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
	Language, Site, Here     string
	Posted                   bool   // the page answers a form
	Typed                    string // for typed.js to put back into the forms
	Notice, Warning          string
	User                     account.Account
	Owner, WholeSite, HasHub bool
	Zone                     *time.Location
	Superuser                bool
	Root                     string     // of the task's pages
	Tasks                    []taskLink // to switch to
	Menu                     [][]menuItem
}

// Time writes an instant in the site's zone.
func (f frame) Time(t time.Time) string {
	if t.IsZero() {
		return "–"
	}
	return t.In(f.Zone).Format(time.DateTime)
}

// Link is the package's link for a page of the task.
func (f frame) Link(path string, query ...string) string { return link(f.Root+path, query...) }

// render writes a whole page. If the template fails, it writes nothing and returns the error.
func render[T any](req *request, status int, name string, data T) error {
	f := frame{
		Language: req.lang.tag, User: req.user,
		Here: req.here(), Posted: req.r.Method == http.MethodPost, Typed: req.takeTyped(),
		Notice: req.cookie(noticeCookie), Warning: req.cookie(warningCookie),
		Owner: req.may(owner), WholeSite: req.may(wholeSite), Superuser: req.may(superuser), Zone: time.UTC,
	}
	if req.current != nil {
		f.HasHub = req.current.Revision.Hub != nil
		f.Zone = zoneOf(req.current)
	}
	if req.user.Name != "" {
		req.addNavigation(&f)
	}
	var page bytes.Buffer
	err := req.lang.pages()[name].ExecuteTemplate(&page, "page", struct {
		frame
		Data T
	}{f, data})
	if err != nil {
		return err
	}
	if f.Notice != "" {
		req.setCookie(noticeCookie, "", -time.Second)
	}
	if f.Warning != "" {
		req.setCookie(warningCookie, "", -time.Second)
	}
	req.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	req.w.WriteHeader(status)
	_, _ = page.WriteTo(req.w) // fails only if the browser has disconnected
	return nil
}

var zones sync.Map // a cache by name, because loading a time zone reads a file

// zoneOf returns the time zone in which the console shows times: that of the hub's archive, or UTC.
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
