// Package account keeps the console's users: their rights, passwords and sessions. All of it lives in
// the store, so every process of an installation agrees on it, and every change is in the audit trail.
package account

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
)

// Account says what one user may do.
type Account = store.Account

// The ways in which a request is refused.
var (
	ErrName    = errors.New("a name has up to 60 letters, digits, '_', '.', '@' and '-', and starts with a letter or digit")
	ErrWeak    = errors.New("a password needs at least 12 characters, and at most 1,024 bytes")
	ErrUnknown = errors.New("no account has this name")
	ErrWrong   = errors.New("the name or the password is wrong")
	ErrLocked  = errors.New("too many wrong guesses; try again in 15 minutes")
	ErrExpired = errors.New("the session has ended; sign in again")
)

var namePattern = regexp.MustCompile(`^[\pL\pN][\pL\pN_.@-]{0,59}$`)

// Manager manages the accounts of one installation. It is safe for concurrent use.
type Manager struct {
	in      store.Installation
	address string
}

// New returns the manager of an installation's accounts.
func New(in store.Installation) Manager { return Manager{in: in} }

// From returns a copy that acts for a client at an address. Sign-in limits and the audit trail use that address.
func (m Manager) From(address string) Manager { return Manager{in: m.in, address: address} }

func (m Manager) auditEntry(actor, action, object string) store.AuditEntry {
	return store.AuditEntry{Actor: actor, Address: m.address, Action: action, Object: object}
}

// Audit adds to the audit trail something that an actor is about to do.
func (m Manager) Audit(ctx context.Context, actor, action, object string) error {
	return m.in.AuditTrail().Append(ctx, m.auditEntry(actor, action, object))
}

// Record adds an entry to the audit trail, with the client's address.
func (m Manager) Record(ctx context.Context, entry store.AuditEntry) error {
	entry.Address = m.address
	return m.in.AuditTrail().Append(ctx, entry)
}

// AddFirst makes an administrator and returns its random password. If there is an account already, it returns "".
func (m Manager) AddFirst(ctx context.Context, actor, name string) (password string, err error) {
	existing, err := m.in.Accounts().List(ctx)
	if err != nil || len(existing) > 0 {
		return "", err
	}
	password = NewPassword()
	if err := m.Add(ctx, actor, Account{Name: name, Admin: true}, password); err != nil {
		return "", err
	}
	return password, nil
}

// Add makes an account, or fails with store.ErrTaken or an *UnmatchedError. An administrator always sees contents.
func (m Manager) Add(ctx context.Context, actor string, a Account, password string) error {
	if !namePattern.MatchString(a.Name) {
		return ErrName
	}
	if err := m.checkLimits(ctx, a); err != nil {
		return err
	}
	hashed, err := hash(ctx, password)
	if err != nil {
		return err
	}
	a.Contents = a.Contents || a.Admin
	return m.in.Accounts().Add(ctx, a, hashed, m.auditEntry(actor, "add account", Describe(a)))
}

// SetRights changes what an account may do, from its next request on.
func (m Manager) SetRights(ctx context.Context, actor string, a Account) error {
	if err := m.checkLimits(ctx, a); err != nil {
		return err
	}
	a.Contents = a.Contents || a.Admin
	return mapNotFound(m.in.Accounts().SetRights(ctx, a, m.auditEntry(actor, "change account", Describe(a))))
}

// SetPassword replaces an account's password. It also ends its sessions, and resets the count of wrong guesses at its name.
func (m Manager) SetPassword(ctx context.Context, actor, name, password string) error {
	hashed, err := hash(ctx, password)
	if err != nil {
		return err
	}
	err = mapNotFound(m.in.Accounts().SetPasswordHash(ctx, name, hashed, m.auditEntry(actor, "set password", name)))
	if err != nil {
		return err
	}
	return m.in.Sessions().SubtractAttempts(ctx, nameSubject+name, allGuesses)
}

// Remove deletes an account and ends its sessions.
func (m Manager) Remove(ctx context.Context, actor, name string) error {
	return mapNotFound(m.in.Accounts().Remove(ctx, name, m.auditEntry(actor, "remove account", name)))
}

// mapNotFound turns the store's "not found" into ErrUnknown.
func mapNotFound(err error) error {
	if errors.Is(err, wire.ErrNotFound) {
		return ErrUnknown
	}
	return err
}

// Role names an account's rights.
func Role(a Account) string {
	switch {
	case a.Admin:
		return "administrator"
	case a.Contents:
		return "viewer with contents"
	}
	return "viewer"
}

// Describe gives an account's name and rights in one line.
func Describe(a Account) string {
	text := fmt.Sprintf("%s: %s", a.Name, Role(a))
	switch {
	case a.Limited && len(a.Tasks) == 0:
		text += " of no task"
	case a.Limited:
		text += " of " + strings.Join(a.Tasks, ", ")
	}
	if a.Scope != "" {
		text += " in " + string(a.Scope)
	}
	return text
}
