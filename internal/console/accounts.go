package console

import (
	"math"
	"net/http"

	"github.com/tidings/tidings/internal/console/account"
	"github.com/tidings/tidings/internal/store"
)

// roles are the names that account.Role gives, the least first.
var roles = []phrase{phrase("viewer"), phrase("viewer with contents"), phrase("administrator")}

type accountsPage struct {
	Accounts []account.Account
	Pager    pager
	Roles    []phrase
	Form     account.Account
	Editing  bool // the form changes an account, instead of adding one
	Problem  string
	Owner    string // of the password
	Password string // shown only once
}

func (v *visit) accounts() error { return v.showAccounts(http.StatusOK, accountsPage{}) }

func (v *visit) showAccounts(status int, p accountsPage) error {
	all, err := v.now.Store.Accounts().List(v.ctx)
	if err != nil {
		return err
	}
	for _, a := range all {
		if a.Name == v.field("edit") {
			p.Form, p.Editing = a, true
		}
	}
	p.Roles = roles
	p.Accounts, p.Pager = pageOf(v, all)
	return render(v, status, "accounts", p)
}

func (v *visit) changeAccount() error {
	role := phrase(v.field("role"))
	a := account.Account{Name: v.field("name"), Admin: role == roles[2], Contents: role == roles[1]}
	password, err := v.setAccount(&a)
	if r, refused := explain(err); refused {
		return v.showAccounts(r.status, accountsPage{Form: a, Editing: v.field("do") == "change", Problem: v.lang.say(r.phrase)})
	}
	switch {
	case err != nil:
		return err
	case password != "":
		return v.showAccounts(http.StatusOK, accountsPage{Owner: a.Name, Password: password})
	case v.field("do") == "remove":
		return v.done("/accounts", v.lang.say("The account %s is removed.", a.Name))
	}
	return v.done("/accounts", v.lang.say("The account %s is changed.", a.Name))
}

// setAccount returns the password, if it has made one. Nobody changes their own account here, so the
// last administrator cannot be lost by a slip.
func (v *visit) setAccount(a *account.Account) (password string, err error) {
	if a.Scope, err = v.scope(); err != nil {
		return "", err
	}
	switch do := v.field("do"); {
	case do == "add":
		password = account.NewPassword()
		return password, v.book.Add(v.ctx, v.user.Name, *a, password)
	case a.Name == v.user.Name:
		return "", refusal{http.StatusConflict, phrase("You cannot change your own account here. Ask another administrator.")}
	case do == "change":
		return "", v.book.SetRights(v.ctx, v.user.Name, *a)
	case do == "reset":
		password = account.NewPassword()
		return password, v.book.SetPassword(v.ctx, v.user.Name, a.Name, password)
	case do == "remove":
		return "", v.book.Remove(v.ctx, v.user.Name, a.Name)
	}
	return "", errBadForm
}

type auditPage struct {
	Acts  []store.AuditEntry
	Pager pager
}

func (v *visit) auditTrail() error {
	acts, err := v.now.Store.AuditTrail().List(v.ctx, v.number("before", math.MaxInt64), pageRows+1)
	if err != nil {
		return err
	}
	var p auditPage
	p.Acts, p.Pager = numbered(v, acts, func(a store.AuditEntry) int64 { return a.ID })
	return render(v, http.StatusOK, "audit", p)
}
