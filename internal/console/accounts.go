package console

import (
	"errors"
	"net/http"
	"strings"

	"github.com/tidings/tidings/internal/console/account"
)

// roles are the names that account.Role returns, from the fewest rights to the most.
var roles = []phrase{phrase("viewer"), phrase("viewer with contents"), phrase("administrator")}

type accountsPage struct {
	Accounts []account.Account
	Pager    pager
	Roles    []phrase
	Form     account.Account
	Editing  bool // the form changes an account, instead of adding one
	Problem  string
	Owner    string // the account that the password belongs to
	Password string // shown only once
}

func (req *request) accounts() error {
	var p accountsPage
	p.Owner, p.Password, _ = strings.Cut(req.passwords.take(req.user.Name, req.field("made")), " ") // a name has no space
	return req.showAccounts(http.StatusOK, p)
}

func (req *request) showAccounts(status int, p accountsPage) error {
	all, err := req.in.Store.Accounts().List(req.ctx)
	if err != nil {
		return err
	}
	for _, a := range all {
		if a.Name == req.field("edit") {
			p.Form = a
			p.Editing = true
		}
	}
	p.Roles = roles
	p.Accounts, p.Pager = pageOf(req, all)
	return render(req, status, "accounts", p)
}

func (req *request) changeAccount() error {
	role := phrase(req.field("role"))
	a := account.Account{Name: req.field("name"), Admin: role == roles[2], Contents: role == roles[1]}
	a.Limited = req.field("task") != ""
	a.Tasks = strings.FieldsFunc(req.field("task"), func(r rune) bool { return r == ',' })
	password, err := req.setAccount(&a)
	if unmatched, ok := errors.AsType[*account.UnmatchedError](err); ok {
		return req.showAccounts(http.StatusBadRequest,
			accountsPage{Form: a, Editing: req.field("do") == "change", Problem: req.sayUnmatched(unmatched)})
	}
	if shown, ok := asUserError(err); ok {
		return req.showAccounts(shown.status,
			accountsPage{Form: a, Editing: req.field("do") == "change", Problem: req.lang.say(shown.message)})
	}
	switch {
	case err != nil:
		return err
	case password != "": // after a redirect, a reload cannot make another
		return req.redirect(link("/accounts", "made", req.passwords.put(req.user.Name, a.Name+" "+password)), "")
	case req.field("do") == "remove":
		return req.redirect("/accounts", req.lang.say("The account %s is removed.", a.Name))
	}
	return req.redirect("/accounts", req.lang.say("The account %s is changed.", a.Name))
}

func (req *request) sayUnmatched(e *account.UnmatchedError) string {
	choices := strings.Join(e.Choices, ", ")
	switch {
	case e.Task != "" && choices == "":
		return req.lang.say("There is no task yet.")
	case e.Task != "":
		return req.lang.say("There is no task %s. Choose from: %s.", e.Task, choices)
	case choices == "":
		return req.lang.say("Nothing has a scope yet. Leave the scope empty.")
	}
	return req.lang.say("Nothing lies in the scope %s. Choose from: %s.", string(e.Scope), choices)
}

// setAccount carries out the form's action, and returns the new password if it made one. Nobody can change their own
// account here, so the last administrator cannot be removed by mistake.
func (req *request) setAccount(a *account.Account) (password string, err error) {
	a.Scope, err = req.scope()
	if err != nil {
		return "", err
	}
	switch do := req.field("do"); {
	case do == "add":
		password = account.NewPassword()
		return password, req.auth.Add(req.ctx, req.user.Name, *a, password)
	case a.Name == req.user.Name:
		return "", newUserError(http.StatusConflict, phrase("You cannot change your own account here. Ask another administrator."))
	case do == "change":
		return "", req.auth.SetRights(req.ctx, req.user.Name, *a)
	case do == "reset":
		password = account.NewPassword()
		return password, req.auth.SetPassword(req.ctx, req.user.Name, a.Name, password)
	case do == "remove":
		return "", req.auth.Remove(req.ctx, req.user.Name, a.Name)
	}
	return "", errBadForm
}
