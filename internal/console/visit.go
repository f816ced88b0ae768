package console

import (
	"context"
	"errors"
	"log/slog"
	"maps"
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
)

const (
	maxFormBytes   = 1 << 20
	pagePatience   = 10 * time.Second
	actionPatience = 2 * time.Minute
)

// rights are what a route needs of an account.
type rights int

const (
	anyone    rights = 0
	viewer    rights = 1
	operator         = viewer | 2 // an administrator, perhaps of one scope
	wholeSite        = viewer | 4 // not limited to a scope
	owner            = operator | wholeSite
)

func rightsOf(a account.Account) rights {
	has := viewer
	if a.Admin {
		has |= operator
	}
	if a.Scope == "" {
		has |= wholeSite
	}
	return has
}

// refusal is an error that the user can do something about.
type refusal struct {
	status int
	phrase phrase
}

func (r refusal) Error() string { return string(r.phrase) }

var (
	errNoPage    = refusal{http.StatusNotFound, phrase("There is nothing at this address. It may have been removed, or lie outside your scope.")}
	errNoHub     = refusal{http.StatusNotFound, phrase("This site has no hub. Batches, history and events are in the console of the hub that it follows.")}
	errForbidden = refusal{http.StatusForbidden, phrase("Your account may not do this. Ask an administrator.")}
	errBadForm   = refusal{http.StatusBadRequest, phrase("The request is malformed or too large. Go back, reload the page and try again.")}
	errNoStore   = refusal{http.StatusServiceUnavailable, phrase("The store is out of reach, so nothing can be shown. The process's log has the reason.")}
)

// visit is one request.
type visit struct {
	*Console
	w    http.ResponseWriter
	r    *http.Request
	ctx  context.Context
	book account.Book
	lang *language

	// Set once the user is known.
	user account.Account
	now  *site.Site // at its latest revision
}

func (c *Console) handler(needs rights, handle func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		patience := pagePatience
		if r.Method == http.MethodPost {
			patience = actionPatience
		}
		ctx, stop := context.WithTimeout(r.Context(), patience)
		defer stop()
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		v := &visit{Console: c, w: w, r: r, ctx: ctx, book: account.New(c.site.Store).From(address), lang: languageOf(r)}
		err := v.admit(needs)
		if err == nil {
			err = handle(v)
		}
		if err != nil {
			v.fail(err)
		}
	}
}

func (v *visit) admit(needs rights) (err error) {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	if v.r.ParseForm() != nil {
		return errBadForm
	}
	texts := slices.Concat(append(slices.Collect(maps.Values(v.r.Form)), []string{v.r.URL.Path})...)
	if text := strings.Join(texts, " "); !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return errBadForm // no database would take it
	}
	if needs == anyone {
		return nil
	}
	if v.user, err = v.book.Session(v.ctx, v.cookie(v.sessionCookie())); err != nil {
		return err
	}
	if v.now, err = v.site.Current(v.ctx); err == nil && !v.may(needs) {
		return errForbidden
	}
	return err
}

func (v *visit) may(needs rights) bool { return v.user.Name != "" && rightsOf(v.user)&needs == needs }

// fail tells a server's own words only to someone who has signed in.
func (v *visit) fail(err error) {
	if errors.Is(err, account.ErrExpired) {
		to := "/sign-in"
		if v.r.Method == http.MethodGet && v.r.URL.Path != "/" {
			to = link(to, "next", v.r.URL.RequestURI())
		}
		http.Redirect(v.w, v.r, to, http.StatusSeeOther)
		return
	}
	r, refused := errors.AsType[refusal](err)
	detail := ""
	switch {
	case refused:
	case errors.Is(err, wire.ErrNotFound):
		r = errNoPage
	case v.user.Name == "":
		slog.Warn("the console cannot answer", "path", v.r.URL.Path, "error", err)
		r = errNoStore
	default:
		r, detail = refusal{http.StatusBadGateway, phrase("A server did not do what was asked. It said:")}, err.Error()
	}
	if render(v, r.status, "failure", struct{ Reason, Detail string }{v.lang.say(r.phrase), detail}) != nil {
		http.Error(v.w, r.Error(), r.status)
	}
}

func (v *visit) field(name string) string { return strings.TrimSpace(v.r.Form.Get(name)) }

// number returns a field's value, or otherwise if that is not a whole number from zero up.
func (v *visit) number(name string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(v.field(name), 10, 64); err == nil && n >= 0 {
		return n
	}
	return otherwise
}

// scope returns the scope that the request names, narrowed to the user's own.
func (v *visit) scope() (wire.Scope, error) {
	scope, err := wire.ParseScope(v.field("scope"))
	switch {
	case err != nil:
		return "", refusal{http.StatusBadRequest, phrase("That is not a scope. Write its levels with slashes between them, such as 5101/07.")}
	case v.user.Scope.Contains(scope):
		return scope, nil
	case scope.Contains(v.user.Scope):
		return v.user.Scope, nil
	}
	return "", errForbidden
}

// subscriber returns a subscriber's definition. One outside the user's scope does not exist.
func (v *visit) subscriber(name string) (config.Subscriber, error) {
	found, err := v.now.Subscribers(name)
	if err != nil || !v.user.Scope.Contains(found[0].Scope) {
		return config.Subscriber{}, errNoPage
	}
	return found[0], nil
}

func (v *visit) audit(action, object string) error {
	return v.book.Audit(v.ctx, v.user.Name, action, object)
}

func (v *visit) cookie(name string) string {
	c, err := v.r.Cookie(name)
	if err != nil {
		return ""
	}
	value, _ := url.QueryUnescape(c.Value) // empty if it is malformed
	return value
}

// setCookie deletes the cookie if its life is negative.
func (v *visit) setCookie(name, value string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: name, Value: url.QueryEscape(value), Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

const noticeCookie = "tidings_notice"

// done ends an action. It leads to a page, which says once what has happened.
func (v *visit) done(to, notice string) error {
	if notice != "" {
		v.setCookie(noticeCookie, notice, time.Minute)
	}
	http.Redirect(v.w, v.r, local(to), http.StatusSeeOther)
	return nil
}

// local returns an address if a browser would look for it on this server, and else the overview's.
func local(to string) string {
	if _, err := url.ParseRequestURI(to); err != nil || to[0] != '/' || strings.HasPrefix(to, "//") || strings.Contains(to, `\`) {
		return "/"
	}
	return to
}

// link returns a path with a query, given as names and values in turn. Empty values are left out.
func link(path string, query ...string) string {
	values := url.Values{}
	for i := 0; i+1 < len(query); i += 2 {
		if query[i+1] != "" {
			values.Set(query[i], query[i+1])
		}
	}
	return strings.TrimSuffix(path+"?"+values.Encode(), "?")
}

// here returns the request's own address with one field replaced.
func (v *visit) here(name, value string) string {
	query := v.r.URL.Query()
	query.Set(name, value)
	return v.r.URL.Path + "?" + query.Encode()
}
