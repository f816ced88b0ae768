package console

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/console/account"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

const (
	maxFormBytes  = 1 << 20
	pageTimeout   = 10 * time.Second
	actionTimeout = 2 * time.Minute
)

// rights are what a route needs of an account.
type rights int

const (
	anyone    rights = 0
	viewer    rights = 1
	operator         = viewer | 2           // an administrator, perhaps of one scope
	wholeSite        = viewer | 4           // not limited to a scope
	allTasks         = viewer | 8           // not limited to some tasks
	owner            = operator | wholeSite // of the tasks that the account sees
	superuser        = owner | allTasks
)

func rightsOf(a account.Account) rights {
	has := viewer
	if a.Admin {
		has |= operator
	}
	if a.Scope == "" {
		has |= wholeSite
	}
	if !a.Limited {
		has |= allTasks
	}
	return has
}

// request is one HTTP request, with what its handler needs to answer it.
type request struct {
	*Console
	w    http.ResponseWriter
	r    *http.Request
	ctx  context.Context
	auth account.Manager
	lang *language

	// Set once the user is known.
	user    account.Account
	visible []store.Site // the tasks that the user sees

	// Set on the pages of a task.
	*task
	current *site.Site // the site at its latest revision
}

// handler serves a route to the users who have the rights that it needs.
func (c *Console) handler(needs rights, handle func(*request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		timeout := pageTimeout
		if r.Method == http.MethodPost {
			timeout = actionTimeout
		}
		ctx, stop := context.WithTimeout(r.Context(), timeout)
		defer stop()
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		req := &request{Console: c, w: w, r: r, ctx: ctx, auth: account.New(c.in.Store).From(address), lang: languageOf(r)}
		if err := req.serve(needs, handle); err != nil {
			req.fail(err)
		}
	}
}

func (req *request) serve(needs rights, handle func(*request) error) error {
	if err := req.parseForm(); err != nil {
		return err
	}
	if err := req.authorize(needs); err != nil {
		return err
	}
	return handle(req)
}

// parseForm refuses a form that is too large, and text that no database would accept.
func (req *request) parseForm() error {
	limit := int64(maxFormBytes)
	if strings.HasPrefix(req.r.Header.Get("Content-Type"), "multipart/form-data") {
		limit = maxUploadBytes // its handler reads it, once the user is known
	}
	req.r.Body = http.MaxBytesReader(req.w, req.r.Body, limit)
	if err := req.r.ParseForm(); err != nil {
		return errBadForm
	}
	texts := []string{req.r.URL.Path}
	for _, values := range req.r.Form {
		texts = append(texts, values...)
	}
	text := strings.Join(texts, " ")
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return errBadForm
	}
	return nil
}

// authorize loads the session's user and the tasks that it sees, and checks the user's rights.
func (req *request) authorize(needs rights) (err error) {
	if err := req.loadUID(req.ctx); err != nil {
		return err
	}
	if needs == anyone {
		return nil
	}
	req.user, err = req.auth.Session(req.ctx, req.cookie(req.sessionCookie()))
	if err != nil {
		return err
	}
	sites, err := req.in.Store.Sites(req.ctx)
	if err != nil {
		return err
	}
	req.visible = slices.DeleteFunc(sites, func(s store.Site) bool { return !req.user.Sees(s.Name) })
	if !req.may(needs) {
		return errForbidden
	}
	return nil
}

// enter makes the request one of a task, at its latest revision. A task that the user does not see is reported as not found.
func (req *request) enter(name string) (err error) {
	if !req.user.Sees(name) {
		return errOtherTask
	}
	i := slices.IndexFunc(req.visible, func(s store.Site) bool { return s.Name == name })
	if i < 0 {
		return errNoPage
	}
	req.task, req.current, err = req.tasks.get(req.ctx, req.visible[i])
	return err
}

func (req *request) may(needs rights) bool {
	return req.user.Name != "" && rightsOf(req.user)&needs == needs
}

func (req *request) field(name string) string { return strings.TrimSpace(req.r.Form.Get(name)) }

// number returns a form field as a number, or the fallback if it is not a whole number from zero up.
func (req *request) number(name string, fallback int64) int64 {
	n, err := strconv.ParseInt(req.field(name), 10, 64)
	if err != nil || n < 0 {
		return fallback
	}
	return n
}

// scope returns the scope that the request names, narrowed to the user's own.
func (req *request) scope() (wire.Scope, error) {
	scope, err := wire.ParseScope(req.field("scope"))
	switch {
	case err != nil:
		return "",
			newUserError(http.StatusBadRequest, phrase("That is not a scope. Write its levels with slashes between them, such as 5101/07."))
	case req.user.Scope.Contains(scope):
		return scope, nil
	case scope.Contains(req.user.Scope):
		return req.user.Scope, nil
	}
	return "", errForbidden
}

// subscriber returns a subscriber's definition. One outside the user's scope is reported as not found.
func (req *request) subscriber(name string) (config.Subscriber, error) {
	found, err := req.current.Subscribers(name)
	if err != nil || !req.user.Scope.Contains(found[0].Scope) {
		return config.Subscriber{}, errNoPage
	}
	return found[0], nil
}

func (req *request) cookie(name string) string {
	c, err := req.r.Cookie(name)
	if err != nil {
		return ""
	}
	value, _ := url.QueryUnescape(c.Value) // empty if it is malformed
	return value
}

// setCookie sets a cookie, or deletes it if maxAge is negative.
func (req *request) setCookie(name, value string, maxAge time.Duration) {
	http.SetCookie(req.w, &http.Cookie{
		Name:     name,
		Value:    url.QueryEscape(value),
		Path:     "/",
		MaxAge:   int(maxAge.Seconds()),
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
		Secure:   req.r.TLS != nil || req.r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

const (
	noticeCookie  = "tidings_notice"
	warningCookie = "tidings_warning"
)

// redirect ends an action by sending the browser to a page, which shows the notice once.
func (req *request) redirect(to, notice string) error {
	if notice != "" {
		req.setCookie(noticeCookie, notice, time.Minute)
	}
	http.Redirect(req.w, req.r, localPath(to), http.StatusSeeOther)
	return nil
}

// warn is redirect for an action that did not achieve all that was asked.
func (req *request) warn(to, warning string) error {
	req.setCookie(warningCookie, warning, time.Minute)
	return req.redirect(to, "")
}

// localPath returns the address if it is a path on this server, and "/" otherwise, so that no redirect leaves the console.
func localPath(to string) string {
	_, err := url.ParseRequestURI(to)
	if err != nil || to[0] != '/' || strings.HasPrefix(to, "//") || strings.Contains(to, `\`) {
		return "/"
	}
	return to
}

// link returns a path with a query, given as alternating names and values. Empty values are left out.
func link(path string, query ...string) string {
	values := url.Values{}
	for i := 0; i+1 < len(query); i += 2 {
		if query[i+1] != "" {
			values.Set(query[i], query[i+1])
		}
	}
	return strings.TrimSuffix(path+"?"+values.Encode(), "?")
}

// taskRoot returns the address below which a task's pages lie.
func taskRoot(name string) string { return "/tasks/" + url.PathEscape(name) }

// link is the package's link for a page of the request's task.
func (req *request) link(path string, query ...string) string {
	return link(taskRoot(req.taskName())+path, query...)
}

// taskName is empty outside a task.
func (req *request) taskName() string {
	if req.task == nil {
		return ""
	}
	return req.site.Store.Name
}

// urlWith returns the request's own address with one field replaced.
func (req *request) urlWith(name, value string) string {
	query := req.r.URL.Query()
	query.Set(name, value)
	return req.r.URL.EscapedPath() + "?" + query.Encode()
}
