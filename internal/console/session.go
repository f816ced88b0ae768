package console

import (
	"context"
	"net/http"
	"time"

	"github.com/tidings/tidings/internal/console/account"
)

// loadUID reads the installation's UID, unless it is known.
func (c *Console) loadUID(ctx context.Context) error {
	if c.uid.Load() != nil {
		return nil
	}
	uid, err := c.in.Store.UID(ctx)
	if err != nil {
		return err
	}
	c.uid.Store(&uid)
	return nil
}

// sessionCookie is named after the installation, as a browser shares cookies among a host's ports.
func (c *Console) sessionCookie() string { return "tidings_session_" + *c.uid.Load() }

type signInPage struct {
	Name, Next, Problem string
	NoAccounts          bool
}

func (req *request) signInForm() error {
	accounts, err := req.in.Store.Accounts().List(req.ctx)
	if err != nil {
		return err
	}
	return render(req, http.StatusOK, "sign-in", signInPage{Next: req.field("next"), NoAccounts: len(accounts) == 0})
}

func (req *request) signIn() error {
	token, err := req.auth.SignIn(req.ctx, req.field("name"), req.r.PostForm.Get("password"))
	if shown, ok := asUserError(err); ok {
		page := signInPage{Name: req.field("name"), Next: req.field("next"), Problem: req.lang.say(shown.message)}
		return render(req, shown.status, "sign-in", page)
	}
	if err != nil {
		return err
	}
	req.setCookie(req.sessionCookie(), token, account.SessionLifetime)
	return req.redirect(req.field("next"), "")
}

func (req *request) signOut() error {
	if err := req.auth.SignOut(req.ctx, req.cookie(req.sessionCookie())); err != nil {
		return err
	}
	req.setCookie(req.sessionCookie(), "", -time.Second)
	return req.redirect("/sign-in", "")
}

func (req *request) passwordForm() error { return render(req, http.StatusOK, "password", "") }

func (req *request) changePassword() error {
	err := req.auth.ChangePassword(req.ctx, req.user.Name, req.r.PostForm.Get("old"), req.r.PostForm.Get("new"))
	if shown, ok := asUserError(err); ok {
		return render(req, shown.status, "password", req.lang.say(shown.message))
	}
	if err != nil {
		return err
	}
	return req.redirect("/sign-in", req.lang.say("The password is changed. Sign in with the new one."))
}
