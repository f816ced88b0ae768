package console

import (
	"errors"
	"net/http"
	"time"

	"github.com/tidings/tidings/internal/console/account"
	"github.com/tidings/tidings/internal/store"
)

// sessionCookie is named after the site, as a browser shares cookies among a host's ports.
func (c *Console) sessionCookie() string { return "tidings_session_" + c.site.Store.UID }

// explain turns what package account refuses into a refusal, and reports whether it is one.
func explain(err error) (refusal, bool) {
	for cause, r := range map[error]refusal{
		account.ErrWrong:   {http.StatusUnauthorized, phrase("The name or the password is wrong.")},
		account.ErrLocked:  {http.StatusTooManyRequests, phrase("Too many wrong guesses. Try again in 15 minutes.")},
		account.ErrWeak:    {http.StatusBadRequest, phrase("A password needs at least 12 characters, and at most 1,024 bytes.")},
		account.ErrName:    {http.StatusBadRequest, phrase("A name has up to 60 letters, digits and the signs _ . @ -, and starts with a letter or digit.")},
		account.ErrUnknown: errNoPage,
		store.ErrTaken:     {http.StatusConflict, phrase("An account has this name already. Choose another.")},
	} {
		if errors.Is(err, cause) {
			return r, true
		}
	}
	return errors.AsType[refusal](err)
}

type signInPage struct {
	Name, Next, Problem string
	NoAccounts          bool
}

func (v *visit) signInForm() error {
	accounts, err := v.site.Store.Accounts().List(v.ctx)
	if err != nil {
		return err
	}
	return render(v, http.StatusOK, "sign-in", signInPage{Next: v.field("next"), NoAccounts: len(accounts) == 0})
}

func (v *visit) signIn() error {
	token, err := v.book.SignIn(v.ctx, v.field("name"), v.r.PostForm.Get("password"))
	if r, refused := explain(err); refused {
		return render(v, r.status, "sign-in", signInPage{Name: v.field("name"), Next: v.field("next"), Problem: v.lang.say(r.phrase)})
	}
	if err != nil {
		return err
	}
	v.setCookie(v.sessionCookie(), token, account.SessionLife)
	return v.done(v.field("next"), "")
}

func (v *visit) signOut() error {
	if err := v.book.SignOut(v.ctx, v.cookie(v.sessionCookie())); err != nil {
		return err
	}
	v.setCookie(v.sessionCookie(), "", -time.Second)
	return v.done("/sign-in", "")
}

func (v *visit) passwordForm() error { return render(v, http.StatusOK, "password", "") }

func (v *visit) changePassword() error {
	err := v.book.ChangePassword(v.ctx, v.user.Name, v.r.PostForm.Get("old"), v.r.PostForm.Get("new"))
	if r, refused := explain(err); refused {
		return render(v, r.status, "password", v.lang.say(r.phrase))
	}
	if err != nil {
		return err
	}
	return v.done("/sign-in", v.lang.say("The password is changed. Sign in with the new one."))
}
