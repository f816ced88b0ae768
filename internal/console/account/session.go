package account

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"math"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// SessionLifetime is how long a sign-in lasts.
const SessionLifetime = 12 * time.Hour

// Wrong guesses allowed in one period. Many users may share an address.
const (
	GuessesPerName    = 10
	GuessesPerAddress = 100
	guessPeriod       = 15 * time.Minute
	allGuesses        = math.MaxInt32

	// The store counts guesses by subject: one of these prefixes, and then the name or the address.
	nameSubject    = "name "
	addressSubject = "address "
)

// SignIn returns the token of a new session, or ErrWrong or ErrLocked.
func (m Manager) SignIn(ctx context.Context, name, password string) (token string, err error) {
	hashed, err := m.checkPassword(ctx, name, password)
	if err != nil {
		return "", err
	}
	if err := m.Audit(ctx, name, "sign in", ""); err != nil {
		return "", err
	}
	token = rand.Text()
	return token, m.in.Sessions().Start(ctx, digest(token), name, hashed, SessionLifetime)
}

// ChangePassword is SetPassword for a user who must show the old one.
func (m Manager) ChangePassword(ctx context.Context, name, old, password string) error {
	if _, err := m.checkPassword(ctx, name, old); err != nil {
		return err
	}
	return m.SetPassword(ctx, name, name, password)
}

// checkPassword verifies a password and returns its stored hash. It counts the guess before it reveals the outcome, so that
// concurrent guesses cannot exceed the limit.
func (m Manager) checkPassword(ctx context.Context, name, password string) (hashed string, err error) {
	if err := m.countGuess(ctx, addressSubject+m.address, GuessesPerAddress); err != nil {
		return "", err
	}
	if !namePattern.MatchString(name) {
		return "", ErrWrong
	}
	hashed, err = m.in.Accounts().PasswordHash(ctx, name)
	if errors.Is(err, wire.ErrNotFound) {
		return "", m.refuseUnknown(ctx, name)
	}
	if err != nil {
		return "", err
	}
	right, err := matches(ctx, password, hashed)
	if err != nil {
		return "", err
	}
	if err := m.countGuess(ctx, nameSubject+name, GuessesPerName); err != nil {
		return "", err
	}
	if right {
		// A right guess resets the name's count, and does not count against the address.
		nameErr := m.in.Sessions().SubtractAttempts(ctx, nameSubject+name, allGuesses)
		addressErr := m.in.Sessions().SubtractAttempts(ctx, addressSubject+m.address, 1)
		return hashed, errors.Join(nameErr, addressErr)
	}
	if err := m.Audit(ctx, name, "wrong password", ""); err != nil {
		return "", err
	}
	return "", ErrWrong
}

// refuseUnknown takes as long and locks as soon as a wrong password does, so that it does not reveal which names exist.
// The name may be a password typed in the wrong field, so the store gets only its hash.
func (m Manager) refuseUnknown(ctx context.Context, name string) error {
	uid, err := m.in.UID(ctx)
	if err != nil {
		return err
	}
	hashed, err := derive(ctx, name, "unknown name "+uid, rounds)
	if err != nil {
		return err
	}
	if err := m.countGuess(ctx, nameSubject+hashed, GuessesPerName); err != nil {
		return err
	}
	if err := m.Audit(ctx, "", "wrong password", ""); err != nil {
		return err
	}
	return ErrWrong
}

// countGuess counts one guess, and returns ErrLocked if the subject is past its limit.
func (m Manager) countGuess(ctx context.Context, subject string, limit int) error {
	n, err := m.in.Sessions().CountAttempt(ctx, subject, guessPeriod)
	if err != nil {
		return err
	}
	if n > limit {
		return ErrLocked
	}
	return nil
}

// Session returns the account behind a token, or ErrExpired.
func (m Manager) Session(ctx context.Context, token string) (Account, error) {
	a, err := m.in.Sessions().Account(ctx, digest(token))
	if errors.Is(err, wire.ErrNotFound) {
		err = ErrExpired
	}
	return a, err
}

// SignOut ends a session.
func (m Manager) SignOut(ctx context.Context, token string) error {
	return m.in.Sessions().End(ctx, digest(token))
}

// digest is what the store keeps of a token, so that reading the store signs nobody in.
func digest(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}
