package console

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/console/account"
	"github.com/tidings/tidings/internal/store"
)

// userError is an error that the user can do something about. Its message is translated and shown.
type userError struct {
	status  int
	message phrase
}

func newUserError(status int, message phrase) userError {
	return userError{status: status, message: message}
}

func (e userError) Error() string { return string(e.message) }

var (
	errNoPage = newUserError(http.StatusNotFound,
		phrase("There is nothing at this address. It may have been removed, or lie outside your scope."))
	// errOtherTask looks like errNoPage, so that it does not reveal which tasks exist.
	errOtherTask = fmt.Errorf("the account is limited to other tasks: %w", errNoPage)
	errNoHub     = newUserError(http.StatusNotFound,
		phrase("This site has no hub. Batches, history and events are in the console of the hub that it follows."))
	errForbidden = newUserError(http.StatusForbidden,
		phrase("Your account may not do this. Ask an administrator."))
	errBadForm = newUserError(http.StatusBadRequest,
		phrase("The request is malformed or too large. Go back, reload the page and try again."))
	errNoStore = newUserError(http.StatusServiceUnavailable,
		phrase("The store is out of reach, so nothing can be shown. The process's log has the reason."))
)

// accountErrors says how the errors of package account are shown.
var accountErrors = map[error]userError{
	account.ErrWrong:  newUserError(http.StatusUnauthorized, phrase("The name or the password is wrong.")),
	account.ErrLocked: newUserError(http.StatusTooManyRequests, phrase("Too many wrong guesses. Try again in 15 minutes.")),
	account.ErrWeak:   newUserError(http.StatusBadRequest, phrase("A password needs at least 12 characters, and at most 1,024 bytes.")),
	account.ErrName: newUserError(http.StatusBadRequest,
		phrase("A name has up to 60 letters, digits and the signs _ . @ -, and starts with a letter or digit.")),
	account.ErrUnknown: errNoPage,
	store.ErrTaken:     newUserError(http.StatusConflict, phrase("An account has this name already. Choose another.")),
}

// asUserError returns the userError that err wraps or corresponds to, if there is one.
func asUserError(err error) (userError, bool) {
	for cause, shown := range accountErrors {
		if errors.Is(err, cause) {
			return shown, true
		}
	}
	return errors.AsType[userError](err)
}

type failurePage struct{ Reason, Detail string }

// fail answers a request whose handler returned an error. It shows a server's own message only to a signed-in user.
func (req *request) fail(err error) {
	if errors.Is(err, account.ErrExpired) {
		req.askToSignIn()
		return
	}
	if errors.Is(err, errForbidden) || errors.Is(err, errOtherTask) {
		req.auditForbidden()
	}
	var page failurePage
	shown, isUserError := errors.AsType[userError](err)
	switch {
	case isUserError:
	case errors.Is(err, wire.ErrNotFound):
		shown = errNoPage
	case req.user.Name == "":
		slog.Warn("the console cannot answer", "path", req.r.URL.Path, "error", err)
		shown = errNoStore
	default:
		shown = newUserError(http.StatusBadGateway, phrase("A server did not do what was asked. It said:"))
		page.Detail = err.Error()
	}
	page.Reason = req.lang.say(shown.message)
	if err := render(req, shown.status, "failure", page); err != nil {
		http.Error(req.w, shown.Error(), shown.status)
	}
}
