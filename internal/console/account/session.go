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

// SessionLife is how long a sign-in lasts.
const SessionLife = 12 * time.Hour

// Wrong guesses allowed in one period. Many users may share an address.
const (
	GuessesPerName    = 10
	GuessesPerAddress = 100
	guessPeriod       = 15 * time.Minute
	allGuesses        = math.MaxInt32

	nameSubject    = "name "
	addressSubject = "address "
)

// SignIn returns the token of a new session, or ErrWrong or ErrLocked.
func (b Book) SignIn(ctx context.Context, name, password string) (token string, err error) {
	hashed, err := b.check(ctx, name, password)
	if err == nil {
		err = b.Audit(ctx, name, "sign in", "")
	}
	if err != nil {
		return "", err
	}
	token = rand.Text()
	return token, b.site.Sessions().Start(ctx, digest(token), name, hashed, SessionLife)
}

// ChangePassword is SetPassword for a user who must show the old one.
func (b Book) ChangePassword(ctx context.Context, name, old, password string) error {
	if _, err := b.check(ctx, name, old); err != nil {
		return err
	}
	return b.SetPassword(ctx, name, name, password)
}

// check counts a guess before it tells the outcome, so that guesses made at once cannot pass the limit.
func (b Book) check(ctx context.Context, name, password string) (hashed string, err error) {
	if err := b.guess(ctx, addressSubject+b.address, GuessesPerAddress); err != nil {
		return "", err
	}
	if !namePattern.MatchString(name) {
		return "", ErrWrong
	}
	hashed, err = b.site.Accounts().PasswordHash(ctx, name)
	if errors.Is(err, wire.ErrNotFound) {
		return "", b.refuseUnknown(ctx, name)
	}
	if err != nil {
		return "", err
	}
	right, err := matches(ctx, password, hashed)
	if err != nil {
		return "", err
	}
	if err := b.guess(ctx, nameSubject+name, GuessesPerName); err != nil {
		return "", err
	}
	if right {
		return hashed, errors.Join(b.site.Sessions().ForgiveAttempts(ctx, nameSubject+name, allGuesses), b.site.Sessions().ForgiveAttempts(ctx, addressSubject+b.address, 1))
	}
	if err := b.Audit(ctx, name, "wrong password", ""); err != nil {
		return "", err
	}
	return "", ErrWrong
}

// refuseUnknown takes as long and locks as soon as a wrong password does, so that it tells no names.
// The name may be a password in the wrong field, so the store gets only a password's hash of it.
func (b Book) refuseUnknown(ctx context.Context, name string) error {
	hashed, err := derive(ctx, name, "unknown name "+b.site.UID, rounds)
	if err != nil {
		return err
	}
	if err := b.guess(ctx, nameSubject+hashed, GuessesPerName); err != nil {
		return err
	}
	if err := b.Audit(ctx, "", "wrong password", ""); err != nil {
		return err
	}
	return ErrWrong
}

func (b Book) guess(ctx context.Context, subject string, limit int) error {
	n, err := b.site.Sessions().CountAttempt(ctx, subject, guessPeriod)
	if err == nil && n > limit {
		return ErrLocked
	}
	return err
}

// Session returns the account behind a token, or ErrExpired.
func (b Book) Session(ctx context.Context, token string) (Account, error) {
	a, err := b.site.Sessions().Account(ctx, digest(token))
	if errors.Is(err, wire.ErrNotFound) {
		err = ErrExpired
	}
	return a, err
}

// SignOut ends a session.
func (b Book) SignOut(ctx context.Context, token string) error {
	return b.site.Sessions().End(ctx, digest(token))
}

// digest is what the store keeps of a token, so that reading the store signs nobody in.
func digest(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}
