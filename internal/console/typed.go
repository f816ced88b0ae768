package console

import (
	"net/http"
	"net/url"
	"strings"
	"time"
)

// With each form that it posts, static/typed.js sends what the page's fields hold, and the name of the user who typed it.
// The text comes back once, in the page whose address has its id.
const (
	typedField   = "typed"
	typistField  = "typist"
	typedIDField = "kept"
)

// here returns the address that shows the current page again. For a POST that is the page which had the form, with what
// was typed into it, so that neither a reload nor the link to the other language repeats the action.
func (req *request) here() string {
	if req.r.Method == http.MethodGet {
		return req.r.URL.RequestURI()
	}
	from, err := url.Parse(req.r.Referer())
	if err != nil {
		return "/"
	}
	query := from.Query()
	query.Del(typedIDField)
	if typed := req.r.PostForm.Get(typedField); typed != "" {
		// The copies let go of the rest of the request's body.
		query.Set(typedIDField, req.typed.put(strings.Clone(req.r.PostForm.Get(typistField)), strings.Clone(typed)))
	}
	return localPath((&url.URL{Path: from.Path, RawPath: from.RawPath, RawQuery: query.Encode()}).RequestURI())
}

// takeTyped returns what the user had typed into the requested page, or "".
func (req *request) takeTyped() string {
	if req.r.Method != http.MethodGet {
		return ""
	}
	return req.typed.take(req.user.Name, req.field(typedIDField))
}

// reopen shows a page again with what was typed into it, perhaps in another language.
func (req *request) reopen() error {
	if to := req.field("to"); to != "" {
		req.setLanguage(to)
	}
	return req.redirect(req.here(), "")
}

// askToSignIn answers a request without a session. Signing in leads back to the page, and does not repeat an action.
func (req *request) askToSignIn() {
	next := req.here()
	if next == "/" || req.r.URL.Path == "/sign-out" {
		next = ""
	}
	if next != "" && req.r.Method == http.MethodPost {
		warning := req.lang.say("Your session has ended, so nothing was done. Sign in to return to the page.")
		req.setCookie(warningCookie, warning, time.Minute)
	}
	http.Redirect(req.w, req.r, link("/sign-in", "next", next), http.StatusSeeOther)
}
